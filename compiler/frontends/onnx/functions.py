"""A model's own functions, which are inlined where they are called."""

from collections.abc import Iterable, Iterator

import onnx

from rowcast.frontends.limits import MAX_NESTING, MAX_NODES
from rowcast.frontends.onnx.schedule import subgraphs
from rowcast.support.errors import LimitError


class Functions:
    def __init__(self, model: onnx.ModelProto) -> None:
        """Refuses a model that is too large once inlined, without inlining it."""
        self._table = {(item.domain, item.name, item.overload): item for item in model.functions}
        self._sizes: dict[int, int] = {}
        if (size := self._size(model.graph.node, 0)) > MAX_NODES:
            raise LimitError(f"the model has {size:,} nodes; the limit is {MAX_NODES:,}")

    def called_by(self, node: onnx.NodeProto) -> onnx.FunctionProto | None:
        return self._table.get((node.domain, node.op_type, node.overload))

    def leaves(self, node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
        """The node and all inside it, with calls replaced by what they call."""
        function = self.called_by(node)
        if function is None:
            yield node
        for body in [function] if function else subgraphs(node):
            for inner in body.node:
                yield from self.leaves(inner)

    def _size(self, nodes: Iterable[onnx.NodeProto], depth: int) -> int:
        if depth > MAX_NESTING:
            raise LimitError(
                f"subgraphs and functions are nested more than {MAX_NESTING} deep, "
                "or a function calls itself"
            )
        size = 0
        for node in nodes:
            size += 1 + sum(self._size(graph.node, depth + 1) for graph in subgraphs(node))
            if function := self.called_by(node):
                if id(function) not in self._sizes:
                    self._sizes[id(function)] = self._size(function.node, depth + 1)
                size += self._sizes[id(function)]
        return size
