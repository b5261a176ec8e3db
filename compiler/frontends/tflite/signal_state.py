"""Gives each Signal operator what it keeps between calls, as further operands that are variables.

TFLite Micro hides that state in its kernels. As operands, branches and loops can carry it.
"""

from dataclasses import replace

from rowcast.dialects.types import Shape
from rowcast.frontends.limits import check_shape
from rowcast.frontends.tflite.model import Operator, Subgraph, TensorInfo
from rowcast.support.integers import ceil_div


def with_signal_state(graph: Subgraph, number: int) -> Subgraph:
    """`number` is that of the subgraph."""
    tensors, operators = list(graph.tensors), []
    for operator in graph.operators:
        first = len(tensors)
        kept = _kept(operator, tensors[operator.inputs[0]]) if operator.is_signal else {}
        for role, (kind, shape) in kept.items():
            name = f"{graph.layer_name(operator)}.{role}#{number}.{len(tensors)}"
            check_shape(shape, f"the state {name!r}")
            tensors.append(TensorInfo(name, kind, shape, shape, None, None, name, None))
        added = range(first, len(tensors))
        operators.append(replace(operator, inputs=(*operator.inputs, *added)) if kept else operator)
    return replace(graph, tensors=tuple(tensors), operators=tuple(operators))


def _kept(operator: Operator, x: TensorInfo) -> dict[str, tuple[str, Shape]]:
    def option(name: str) -> int:
        return int(operator.options.read(name, 0))

    counter = "int32", ()
    match operator.name.partition("Signal")[2]:
        case "Delay":
            return {"history": (x.kind, (*x.shape[:-1], option("delay_length")))}
        case "Framer":
            size, step = option("frame_size"), max(option("frame_step"), 1)
            span = size if option("prefill") else ceil_div(size, step) * step
            return {"history": (x.kind, (*x.shape[:-1], max(span - step, 0))), "filled": counter}
        case "OverlapAdd":
            return {"tail": (x.kind, (*x.shape[:-2], max(x.shape[-1] - option("frame_step"), 0)))}
        case "Stacker":
            frames = option("stacker_left_context") + option("stacker_right_context")
            return {"history": (x.kind, (frames, option("num_channels"))), "wait": counter}
        case "FilterBankSpectralSubtraction":
            return {"noise": (x.kind, x.shape)}
    return {}
