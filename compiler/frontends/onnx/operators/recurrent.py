"""RNN, GRU and LSTM, as loops.

The products with the input are taken for all steps at once, before the loop. A step then needs one
product, for all gates together.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from rowcast.dialects import build as b
from rowcast.dialects import quantised
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import F32
from rowcast.frontends.composites import functions
from rowcast.frontends.composites.recurrence import scan
from rowcast.frontends.onnx.dequantised import narrow_weights
from rowcast.frontends.onnx.node import Node, operator
from rowcast.support.errors import UnsupportedError

Activation = Callable[[Tensor], Tensor]
Multiply = Callable[[Tensor], Tensor]

_LARGEST_SHARED = 16
"""Up to this hidden size, the two directions run as one cell: latency costs more than products."""
_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
_USUAL = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}

# Each function, and the defaults of the alpha and beta that it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], tuple[float, ...]]] = {
    "affine": (lambda x, alpha, beta: x * alpha + beta, (1, 0)),
    "elu": (functions.elu, (1,)),
    "hardsigmoid": (functions.hard_sigmoid, (0.2, 0.5)),
    "leakyrelu": (functions.leaky_relu, (0.01,)),
    "relu": (b.relu, ()),
    "scaledtanh": (lambda x, alpha, beta: b.tanh(x * beta) * alpha, (1, 1)),
    "sigmoid": (b.logistic, ()),
    "softplus": (functions.softplus, ()),
    "softsign": (functions.softsign, ()),
    "tanh": (b.tanh, ()),
    "thresholdedrelu": (functions.thresholded_relu, (1,)),
}


@dataclass(frozen=True)
class Direction:
    """One direction's operands. Each last axis runs over the gates, then the hidden units."""

    driven: Tensor
    """[steps, batch, gates]: the products with the input, and the biases that can join them."""
    recurrent: Tensor
    inner_bias: Tensor
    """The bias that a GRU's reset gate scales."""
    peepholes: Tensor | None
    initial: list[Tensor]
    activations: Sequence[Activation]
    multiply: Multiply | None = None
    """What stands for the product with `recurrent`, if that is quantised."""

    def product(self, hidden: Tensor, gates: slice = slice(None)) -> Tensor:
        """`hidden @ recurrent[:, gates]`.

        Where two directions run together, each column selects the half of the state that is its
        own. Zeros in a block-diagonal matrix would let a NaN through to the other direction.
        """
        if self.multiply:
            return self.multiply(hidden)[:, gates]
        weights = self.recurrent[:, gates]
        size, width = weights.shape
        if hidden.shape[-1] == size:
            return hidden @ weights
        is_forward = b.remainder(b.iota((width,)), 2 * size) < size
        own = b.where(is_forward, hidden[:, :size, None], hidden[:, size:, None])
        return (own * weights).sum(1)


def _narrow_product(weights: Tensor, side: int) -> Multiply | None:
    if weights.dtype != F32 or (narrow := narrow_weights(weights)) is None:
        return None
    matrix = narrow.rearranged(lambda term: term[side % len(term)].T)
    return lambda x: quantised.matmul(x, matrix)


@operator("GRU LSTM RNN", in_fp32=True)
def recurrence(
    node: Node,
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    hidden: Tensor | None = None,
    cell: Tensor | None = None,
    peepholes: Tensor | None = None,
    *,
    multiplier: Callable[[Tensor, int], Multiply | None] = _narrow_product,
) -> list[Tensor]:
    """`multiplier` gives the product with one direction of `w` or `r`, if that is quantised."""
    is_batch_major = node.get("layout", 0) == 1
    if is_batch_major:
        x = b.swapaxes(x, 0, 1)
        hidden, cell = (s if s is None else b.swapaxes(s, 0, 1) for s in (hidden, cell))
    order = node.choice("direction", "forward", "reverse", "bidirectional")
    count, size, steps = 1 + (order == "bidirectional"), r.shape[-1], x.shape[0]
    width = _GATES[node.op_type] * size
    if x.ndim != 3 or (w.shape, r.shape) != ((count, width, x.shape[2]), (count, width, size)):
        b.refuse(f"the weights {w.type} and {r.type} do not fit the input {x.type}")
    if node.get("hidden_size", size) != size:
        b.refuse(f"hidden_size is {node['hidden_size']}, but the weights have {size} units")
    if lengths is not None and lengths.array is not None and (lengths.array == steps).all():
        lengths = None

    bias = b.zeros((count, 2 * width), x.dtype) if bias is None else bias
    states = [hidden, cell][: 1 + (node.op_type == "LSTM")]
    initial = [
        b.zeros((count, x.shape[1], size), x.dtype) if state is None else state for state in states
    ]
    activations, directions = _activations(node, count), []
    for side in range(count):
        outer, inner = _biases(node, *b.split(bias[side], 2))
        drive = multiplier(w, side)
        direction = Direction(
            driven=(drive(x) if drive else x @ w[side].T) + outer,
            recurrent=r[side].T,
            inner_bias=inner,
            peepholes=None if peepholes is None else peepholes[side],
            initial=[state[side] for state in initial],
            activations=activations[side],
            multiply=multiplier(r, side),
        )
        directions.append(direction)

    is_small = size <= _LARGEST_SHARED and directions[0].multiply is None
    if count == 2 and is_small and lengths is None and _is_symmetric(node):
        runs = _run_together(node, *directions)
    else:
        backwards = [order == "reverse", True]
        runs = [_run(node, directions[side], backwards[side], lengths) for side in range(count)]
    sequences, *finals = zip(*runs, strict=True)
    y = b.stack(sequences, 1)
    last_states = [b.stack(final, int(is_batch_major)) for final in finals]
    return [b.moveaxis(y, 2, 0) if is_batch_major else y, *last_states]


def _biases(node: Node, of_input: Tensor, of_state: Tensor) -> tuple[Tensor, Tensor]:
    """The bias outside the loop, and the one that has to stay inside."""
    inner = b.zeros(of_state.shape, of_state.dtype)
    if node.get("linear_before_reset"):
        is_candidate = b.iota(of_state.shape) >= of_state.size // 3 * 2
        inner, of_state = b.where(is_candidate, of_state, 0), b.where(is_candidate, 0, of_state)
    return of_input + of_state, inner


def _is_symmetric(node: Node) -> bool:
    """Whether both directions are sure to have the same activations."""
    if node.get("activation_alpha") or node.get("activation_beta"):
        return False
    names = node.get("activations") or []
    return bool(names[: len(names) // 2] == names[len(names) // 2 :])


def _activations(node: Node, count: int) -> list[list[Activation]]:
    """The functions of each direction. Each takes the next alpha and beta if it uses one."""
    each = len(_USUAL[node.op_type])
    supplies = [iter(node.get(f"activation_{name}", ())) for name in ("alpha", "beta")]

    def bound(name: str) -> Activation:
        if name.lower() not in _ACTIVATIONS:
            raise UnsupportedError(f"{node.op_type} has no activation {name!r}")
        function, defaults = _ACTIVATIONS[name.lower()]
        parameters = [
            next(supply, default) for default, supply in zip(defaults, supplies, strict=False)
        ]
        return lambda x: function(x, *parameters)

    chosen = [bound(name) for name in node.get("activations") or _USUAL[node.op_type] * count]
    return [chosen[side * each : (side + 1) * each] for side in range(count)]


def _run(node: Node, direction: Direction, backwards: bool, lengths: Tensor | None) -> list[Tensor]:
    """The hidden state of every step, and then the final states."""
    steps, batch, _ = direction.driven.shape
    if lengths is not None:
        b.check((lengths >= 0) & (lengths <= steps), f"{node.label}: a length is out of range")
        lengths = lengths.reshape(batch, 1)

    def cell(time: Tensor, driven: Tensor, states: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        new = _CELLS[node.op_type](node, direction, driven, *states)
        if lengths is None:
            return new[0], new
        kept = [b.where(time < lengths, *pair) for pair in zip(new, states, strict=True)]
        return b.where(time < lengths, new[0], 0), kept

    sequence, *finals = scan(cell, direction.driven, direction.initial, backwards)
    if lengths is not None:
        finals = [b.where(lengths > 0, final, 0) for final in finals]
    return [sequence, *finals]


def _run_together(node: Node, forward: Direction, backward: Direction) -> list[list[Tensor]]:
    """Both directions as one cell of twice the size, with their units side by side in each gate."""
    size = forward.recurrent.shape[0]

    def by_gate(first: Tensor, second: Tensor) -> Tensor:
        halves = [half.reshape(*half.shape[:-1], -1, size) for half in (first, second)]
        return b.concatenate(halves, -1).reshape(*first.shape[:-1], 2 * first.shape[-1])

    both = replace(
        forward,
        driven=by_gate(forward.driven, b.flip(backward.driven, 0)),
        recurrent=by_gate(forward.recurrent, backward.recurrent),
        inner_bias=by_gate(forward.inner_bias, backward.inner_bias),
        initial=list(map(by_gate, forward.initial, backward.initial)),
    )
    if forward.peepholes is not None and backward.peepholes is not None:
        both = replace(both, peepholes=by_gate(forward.peepholes, backward.peepholes))
    halves = [b.split(result, 2, -1) for result in _run(node, both, False, None)]
    ahead, behind = ([pair[side] for pair in halves] for side in range(2))
    return [ahead, [b.flip(behind[0], 0), *behind[1:]]]


def _clipped(node: Node, x: Tensor) -> Tensor:
    return x if node.get("clip") is None else b.clip(x, -node["clip"], node["clip"])


def _rnn(node: Node, direction: Direction, driven: Tensor, hidden: Tensor) -> list[Tensor]:
    return [direction.activations[0](_clipped(node, driven + direction.product(hidden)))]


def _gru(node: Node, direction: Direction, driven: Tensor, hidden: Tensor) -> list[Tensor]:
    (gate, squash), cut = direction.activations, 2 * hidden.shape[-1]
    if node["linear_before_reset"]:
        fed_back = direction.product(hidden) + direction.inner_bias
    else:
        fed_back = direction.product(hidden, slice(cut))
    update, reset = b.split(gate(_clipped(node, driven[:, :cut] + fed_back[:, :cut])), 2, -1)
    if node["linear_before_reset"]:
        remembered = reset * fed_back[:, cut:]
    else:
        remembered = direction.product(reset * hidden, slice(cut, None))
    candidate = squash(_clipped(node, driven[:, cut:] + remembered))
    return [update * hidden + (1 - update) * candidate]


def _lstm(
    node: Node, direction: Direction, driven: Tensor, hidden: Tensor, cell: Tensor
) -> list[Tensor]:
    gate, squash, squash_cell = direction.activations
    admit, emit, keep, candidate = b.split(driven + direction.product(hidden), 4, -1)
    peepholes = None if direction.peepholes is None else b.split(direction.peepholes, 3)
    if peepholes:
        admit, keep = admit + peepholes[0] * cell, keep + peepholes[2] * cell
    admit = gate(_clipped(node, admit))
    keep = 1 - admit if node["input_forget"] else gate(_clipped(node, keep))
    cell = keep * cell + admit * squash(_clipped(node, candidate))
    if peepholes:
        emit += peepholes[1] * cell
    return [gate(_clipped(node, emit)) * squash_cell(cell), cell]


_CELLS: dict[str, Callable[..., list[Tensor]]] = {"RNN": _rnn, "GRU": _gru, "LSTM": _lstm}
