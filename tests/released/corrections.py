"""Recorded results that were wrong, and what is right. docs/upgrading.md tells users of each."""

from tests.support import CASES, trace_of

NO_PROGRAM_RUNS = ("deadlock", "unmatched-recv", "collective-mismatch")
NOW_REPAIRED = {"unsupported-node", "unsupported-collective", "simulator-fault"}


def corrected(answer):
    line = answer["line"]
    command, *words = line.split()
    if line.startswith("diff feeder/diamond.et feeder/duplicate_id.et"):
        # The pairing followed Python's hash seed, so only this much was ever certain.
        return answer | {"json": [{"same": False}]}
    if line.startswith("check feeder/attr_ranges.et"):
        # Values that `fix` can retype were folded with those that it cannot, under one advice.
        del answer["json"][0]["findings"]
    if line.startswith("dry-run feeder/no_header_lost_parent.et"):
        answer["json"][0]["causes"][0]["rule"] = "missing-header"
    if line.startswith("dry-run astra/p2p-send-to-absent-rank") and not answer["json"][0]["notes"]:
        answer["json"][0]["notes"] = ["It names the absent rank."]
    if command in ("dry-run", "feed") and words[0].endswith(".et"):
        # Damage was passed in silence.
        answer["status"] |= bool(trace_of(CASES / words[0]).damage)
    if command == "timeline" and "json" in answer:
        for times in (answer["json"][0], *answer["json"][0]["ranks"]):
            _without_placeholders(times)
    if command == "fix" and "--unsafe" in words and "json" in answer:
        left = {each["rule"] for each in answer["json"][0]["remaining"]["findings"]}
        if left & NOW_REPAIRED or "attr-error-cuts-pass-short" in line:  # that ends on a message
            return {"line": line, "json": [{"written": answer["json"][0]["written"]}]}
    if command in ("check", "fix") and "json" in answer:
        report = answer["json"][0].get("remaining", answer["json"][0])
        for finding in report.get("findings", ()):
            if finding["rule"] in NO_PROGRAM_RUNS:
                finding["severity"], report["ok"], answer["status"] = "error", False, 1
    return answer


def _without_placeholders(times):
    """A kind of work without any duration was given 1 ns a node."""
    for lane in times["lanes"]:
        if lane["busy_micros"] < 1:
            lane["busy_micros"] = None
    kinds = {lane["kind"] for lane in times["lanes"]}
    untimed = kinds - {lane["kind"] for lane in times["lanes"] if lane["busy_micros"]}
    unknown = set(untimed)
    if untimed - {"cpu"}:
        unknown.add("length")
        if "communication" in kinds:
            unknown |= {"overlap", "exposed_communication"}
    for key in [key for key in times if key.endswith("_micros")]:
        if key.removesuffix("_micros") in unknown or "No node has a duration" in times["statement"]:
            times[key] = None
