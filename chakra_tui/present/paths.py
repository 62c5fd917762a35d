"""Paths and neighbours."""

from chakra_tui.analysis.paths import NodeBrief
from chakra_tui.present import Json
from chakra_tui.present.notices import notices_json
from chakra_tui.schema.messages import type_name
from chakra_tui.service.paths import CriticalPathResult, NeighboursResult, WhyResult


def node_json(node: NodeBrief) -> Json:
    return {
        "id": node.id,
        "name": node.name,
        "type": type_name(node.type),
        "duration_micros": node.duration_micros,
    }


def critical_path_json(result: CriticalPathResult, with_slack: bool) -> Json:
    found: Json = {
        "length_micros": result.path.length,
        "statement": result.path.statement,
        "path": [node_json(node) | {"finish_micros": finish} for node, finish in result.steps()],
    }
    if with_slack:
        found["slack"] = [{"id": node, "slack_micros": slack} for node, slack in result.slack()]
    return found | notices_json(result.notices)


def why_json(result: WhyResult) -> Json:
    path = []
    for step in result.steps:
        path.append(node_json(step.node))
        if step.through:
            path[-1]["through"] = step.through.value
    return {"waits": bool(path), "path": path} | notices_json(result.notices)


def neighbours_json(result: NeighboursResult) -> Json:
    return {
        "node": node_json(result.node),
        "parents": list(map(node_json, result.parents)),
        "dependents": list(map(node_json, result.dependents)),
    } | notices_json(result.notices)
