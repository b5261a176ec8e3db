"""The fused recurrent operators. Their state tensors last from call to call, as in LiteRT."""

from collections.abc import Callable, Sequence
from typing import Any

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.frontends.composites.recurrence import scan
from rowcast.frontends.tflite.hybrid import joined, times_transposed
from rowcast.frontends.tflite.node import Node, real
from rowcast.support.errors import UnsupportedError

Step = Callable[[Tensor, list[Tensor]], list[Tensor]]
"""From one frame's input term and the state, to the next state, whose first part is the output."""

LSTM_OPERANDS = 24
HIDDEN, CELL = 18, 19
_NORM_EPSILON = 1e-8


def keep(node: Node, position: int, state: Tensor) -> None:
    """An operand's value for the next call."""
    if node.keep(position, state):
        node.interpreter.note(
            "the recurrent layers keep their state from call to call, as in LiteRT; "
            "reset the program between sequences"
        )


def over_time(node: Node, terms: Tensor, step: Step, state: dict[int, Tensor]) -> Tensor:
    """`terms` is the input's product, for all frames at once. `state` is keyed by operand."""
    is_sequence, time_axis = terms.ndim == 3, 0 if node.option("time_major") else 1
    frames = b.moveaxis(terms, time_axis, 0) if is_sequence else terms[None]

    def cell(_time: Tensor, frame: Tensor, old: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        new = step(frame, old)
        return new[0], new

    outputs, *last = scan(cell, frames, list(state.values()))
    for position, tensor in zip(state, last, strict=True):
        keep(node, position, tensor)
    return b.moveaxis(outputs, 0, time_axis) if is_sequence else outputs[0]


def _times(node: Node, x: Tensor, w: Tensor) -> Tensor:
    if node.outputs[0].quantisation:
        raise UnsupportedError(f"{node.name} with activations of {node.dtype} is not supported")
    return times_transposed(x, w, node.option("asymmetric_quantize_inputs"))


@real("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN")
def _rnn(node: Node, x: Tensor, w: Tensor, recurrent: Tensor, bias: Tensor, h: Tensor) -> Tensor:
    def step(term: Tensor, state: list[Tensor]) -> list[Tensor]:
        return [node.activate(term + _times(node, state[0], recurrent))]

    return over_time(node, _times(node, x, w) + bias, step, {4: h})


@real("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM")
def _lstm(node: Node, *given: Tensor | None) -> Tensor:
    """Gates are input, forget, cell, output. Without weights, the input gate is 1 - forget."""
    if node.option("kernel_type"):
        raise UnsupportedError("LSTM with kernel_type BASIC is not supported")
    operands: list[Any] = [*given, *[None] * (LSTM_OPERANDS - len(given))]
    x, weights, recurrent = operands[0], joined(operands[1:5]), joined(operands[5:9])
    peepholes = [operands[9], operands[10], None, operands[11]]
    biases, (projection, projection_bias), gains = operands[12:16], operands[16:18], operands[20:24]
    is_coupled, is_normalised = operands[1] is None, gains[1] is not None

    def gate(index: int, sums: Sequence[Tensor], cell: Tensor) -> Tensor:
        total = sums[index - is_coupled]
        if peepholes[index] is not None:
            total += cell * peepholes[index]
        if is_normalised:
            total -= total.mean(-1, keepdims=True)
            spread = b.rsqrt((total * total).mean(-1, keepdims=True) + _NORM_EPSILON)
            total = total * spread * gains[index] + biases[index]
        return total

    def step(term: Tensor, state: list[Tensor]) -> list[Tensor]:
        hidden, cell = state
        if recurrent.ndim == 1:  # Only the diagonal of each gate's matrix is stored.
            fed_back = b.tile(hidden, [1, 4 - is_coupled]) * recurrent
        else:
            fed_back = _times(node, hidden, recurrent)
        sums = b.split(term + fed_back, 4 - is_coupled, -1)
        forget = b.logistic(gate(1, sums, cell))
        admit = 1 - forget if is_coupled else b.logistic(gate(0, sums, cell))
        cell = forget * cell + admit * node.activate(gate(2, sums, cell))
        cell = _limited(cell, node.option("cell_clip"))
        hidden = b.logistic(gate(3, sums, cell)) * node.activate(cell)
        if projection is not None:
            hidden = _times(node, hidden, projection)
            hidden = hidden if projection_bias is None else hidden + projection_bias
            hidden = _limited(hidden, node.option("proj_clip"))
        return [hidden, cell]

    terms = _times(node, x, weights) if is_normalised else _times(node, x, weights) + joined(biases)
    return over_time(node, terms, step, {HIDDEN: operands[HIDDEN], CELL: operands[CELL]})


def _limited(x: Tensor, limit: float) -> Tensor:
    return b.clip(x, -limit, limit) if limit > 0 else x


@real("SVDF")
def _svdf(
    node: Node, x: Tensor, features: Tensor, taps: Tensor, bias: Tensor | None, memory: Tensor
) -> Tensor:
    """Each filter keeps its last few feature values, and weighs them over time."""
    batch = x.shape[0]
    newest = _times(node, x, features)[..., None]
    history = b.concatenate([memory.reshape(batch, *taps.shape)[..., 1:], newest], -1)
    keep(node, 4, history.reshape(memory.shape))
    total = (history * taps).reshape(batch, taps.shape[0] // node.option("rank"), -1).sum(-1)
    return node.activate(total if bias is None else total + bias)
