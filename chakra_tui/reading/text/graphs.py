"""The graph that each kind of text workload describes."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from chakra_tui.schema import values
from chakra_tui.schema.messages import (
    ALL_GATHER,
    ALL_REDUCE,
    ALL_TO_ALL,
    COLL,
    COMP,
    REDUCE_SCATTER,
    Message,
    Node,
)

COLLECTIVE_WORDS = {
    "ALLREDUCE": ALL_REDUCE,
    "ALLGATHER": ALL_GATHER,
    "ALLTOALL": ALL_TO_ALL,
    "REDUCESCATTER": REDUCE_SCATTER,
}
_HYBRIDS = ("HYBRID_DATA_MODEL", "HYBRID_MODEL_DATA")
_DLRM = ("HYBRID_DLRM", "HYBRID_DLRM_ENHANCED")
_INFERENCE = "DISTRIBUTED_INFERENCE"
KINDS = (
    *("MICRO", "DATA", "MODEL", *_HYBRIDS, *_DLRM, _INFERENCE),
    *("HYBRID_TRANSFORMER", "HYBRID_TRANSFORMER_FWD_IN_BCKWD", "HYBRID_CUSTOMIZED"),
)

Ids = list[int]


class Phase(NamedTuple):
    cycles: int
    collective: str
    size: int


class Layer(NamedTuple):
    name: str
    forward: Phase
    input_gradient: Phase
    weight_gradient: Phase


def nodes(
    kind: str, layers: list[Layer], bottom: int, passes: int, rank: int
) -> Iterator[tuple[float, Message]]:
    """Each node with the fraction done. Ids continue from the ranks before."""
    first_id = 0
    if rank:
        first_id = rank * passes * len(_Builder(kind, layers, bottom, 0).one_pass())
    builder = _Builder(kind, layers, bottom, first_id)
    for done in range(passes):
        for node in builder.one_pass():
            yield done / passes, node


class _Builder:
    """Steps return the ids to wait for. A NONE collective has no node, and passes its own on."""

    def __init__(self, kind: str, layers: list[Layer], bottom: int, first_id: int) -> None:
        self._kind, self._layers, self._bottom = kind, layers, bottom
        self._next_id = first_id
        self._nodes: list[Message] = []
        self._updated: dict[int, Ids] = defaultdict(list)  # by layer, from the pass before

    def one_pass(self) -> list[Message]:
        self._nodes = []
        if self._kind == "MICRO":
            for layer in self._layers:
                self._collective(layer, layer.weight_gradient, [])
        elif self._kind == "DATA" or self._kind in _DLRM:
            self._data_parallel()
        else:
            self._model_parallel()
        return self._nodes

    def _add(self, node: Message, parents: Ids) -> Ids:
        node.id = self._next_id
        node.data_deps.extend(dict.fromkeys(parents))
        self._next_id += 1
        self._nodes.append(node)
        return [node.id]

    def _compute(self, layer: Layer, phase: Phase, suffix: str, parents: Ids) -> Ids:
        name = f"COMP_NODE_{layer.name}_{suffix}"
        return self._add(Node(name=name, type=COMP, duration_micros=phase.cycles), parents)

    def _collective(self, layer: Layer, phase: Phase, parents: Ids, infix: str = "") -> Ids:
        if phase.collective == "NONE":
            return parents
        node = Node(name=f"COMM_COLL_NODE_{layer.name}_{infix}{phase.collective}", type=COLL)
        values.add_attribute(node, "comm_type", COLLECTIVE_WORDS[phase.collective])
        values.add_attribute(node, "comm_size", phase.size)
        return self._add(node, parents)

    def _data_parallel(self) -> None:
        dlrm = self._kind in _DLRM
        last: Ids = []
        embedding: Ids = []
        for index, layer in enumerate(self._layers):
            parents = self._updated[index] + last if dlrm else last + self._updated[index]
            if index == self._bottom:
                parents += embedding
            last = self._compute(layer, layer.forward, "FWD", parents)
            if dlrm and index == 0:
                embedding = self._collective(layer, layer.forward, last)
            elif dlrm and layer.forward.collective == "ALLTOALL":
                self._collective(layer, layer.forward, last)
        embedding = []
        for index, layer in reversed(list(enumerate(self._layers))):
            parents = last + (embedding if index == 0 else [])
            weights = self._compute(layer, layer.weight_gradient, "BWD_WG", parents)
            self._updated[index] = self._collective(layer, layer.weight_gradient, weights)
            if index > 0:
                last = self._compute(layer, layer.input_gradient, "BWD_IG", weights)
            if dlrm and index == self._bottom + 1:
                embedding = self._collective(self._layers[0], self._layers[0].input_gradient, last)

    def _model_parallel(self) -> None:
        model = self._kind == "MODEL"
        infix = "IG_COMM__" if self._kind == "HYBRID_DATA_MODEL" else ""
        last: Ids = []
        for index, layer in enumerate(self._layers):
            parents = last + self._updated[index] if model else self._updated[index] + last
            forward = self._compute(layer, layer.forward, "FWD", parents)
            last = self._collective(layer, layer.forward, forward)
        if self._kind == _INFERENCE:
            self._updated[0] = last
            return
        for index, layer in reversed(list(enumerate(self._layers))):
            exchanged = inputs = self._compute(layer, layer.input_gradient, "BWD_IG", last)
            if index > 0 or not (model or self._kind in _HYBRIDS):
                exchanged = self._collective(layer, layer.input_gradient, inputs, infix)
            weights = self._compute(layer, layer.weight_gradient, "BWD_WG", inputs)
            self._updated[index] = (
                weights if model else self._collective(layer, layer.weight_gradient, weights)
            )
            last = weights + (exchanged if exchanged != inputs else [])
