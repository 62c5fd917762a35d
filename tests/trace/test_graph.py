import os

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chakra_tui.errors import FileChangedError
from chakra_tui.trace.cycles import Cycles
from chakra_tui.trace.edges import Edges
from tests.support import node, record, trace_of, write

PAIRS = st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7)), max_size=60)


def edges_of(pairs):
    return Edges.from_pairs(8, *np.array(pairs, np.int64).reshape(-1, 2).T)


def digraph(edges):
    graph = nx.DiGraph(zip(edges.sources.tolist(), edges.targets.tolist(), strict=True))
    graph.add_nodes_from(range(len(edges)))
    return graph


@given(PAIRS)
def test_pruning_keeps_what_each_node_reaches(pairs):
    edges = edges_of(pairs + [(a, b) for a in range(8) for b in range(a)])
    assert len(edges.pruned.targets) < len(edges.targets)
    closures = (nx.transitive_closure(digraph(each)).edges for each in (edges, edges.pruned))
    assert set(next(closures)) == set(next(closures))


@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7)), max_size=16))
def test_each_component_gets_one_of_its_shortest_loops(pairs):
    edges = edges_of(pairs)
    graph, cycles = digraph(edges), Cycles(edges)
    components = [each for each in nx.strongly_connected_components(graph) if len(each) > 1]
    assert cycles.leaders.tolist() == sorted(map(min, components))
    assert set(cycles.self_dependent.tolist()) == set(nx.nodes_with_selfloops(graph))
    for component in components:
        loop = cycles.shortest_loop(min(component))
        assert all(graph.has_edge(a, b) for a, b in zip(loop, loop[1:] + loop[:1], strict=True))
        assert len(loop) == min(
            len(c) for c in nx.simple_cycles(graph.subgraph(component)) if len(c) > 1
        )


def test_ids_resolve_over_the_whole_64_bit_range():
    top = 2**64 - 1
    graph = trace_of([node(top), node(1, top, 7), node(top - 1, 1, 0)]).graph
    assert graph.data.targets.tolist() == [0, -1, 1, -1]


def test_appending_keeps_a_trace_valid_and_rewriting_does_not(tmp_path):
    path = write(tmp_path / "a.et", [node(1), node(2)])
    trace = trace_of(path)
    with open(path, "ab") as file:
        file.write(record(node(3)))
    assert trace.node(1).id == 2
    write(path, [node(7), node(8)])
    os.utime(path, (1, 1))
    with pytest.raises(FileChangedError):
        trace.node(1)
