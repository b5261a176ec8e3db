"""The Signal operators that join one call's samples to the last's. See `signal_state.py`."""

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.spectra import frames, in_blocks
from rowcast.dialects.types import I16, I32
from rowcast.frontends.tflite.fixed_point import saturated
from rowcast.frontends.tflite.model import custom
from rowcast.frontends.tflite.node import Node, moves
from rowcast.support.integers import ceil_div


def _after_history(node: Node, x: Tensor, history: Tensor) -> Tensor:
    joined = b.concatenate([history, x], -1)
    node.keep(1, joined[..., x.shape[-1] :])
    return joined


@moves(custom("SignalDelay"))
def _delay(node: Node, x: Tensor, history: Tensor) -> Tensor:
    return _after_history(node, x, history)[..., : x.shape[-1]]


@moves(custom("SignalFramer"))
def _framer(node: Node, x: Tensor, history: Tensor, filled: Tensor) -> list[Tensor]:
    """The frames, and whether all of them are whole."""
    size, step, needed = node.option("frame_size"), node.option("frame_step"), history.shape[-1]
    if x.shape[-1] % step:
        b.refuse(f"{x.shape[-1]} samples are no whole number of steps of {step}")
    node.keep(2, b.minimum(filled + x.shape[-1], needed))
    is_whole = b.constant(True) if node.option("prefill") else filled == needed
    return [frames(_after_history(node, x, history), size, step), is_whole]


@moves(custom("SignalStacker"))
def _stacker(node: Node, x: Tensor, history: Tensor, wait: Tensor) -> list[Tensor]:
    """The first frame also stands for those before it. `wait` is 0 only before the first call."""
    x, is_first = x[None, : history.shape[1]], wait == 0
    stacked = b.concatenate([b.where(is_first, x, history), x])
    left = b.where(is_first, node.option("stacker_right_context"), wait - 1)
    node.keep(1, stacked[1:])
    node.keep(2, b.where(left == 0, node.option("stacker_step"), left))
    return [stacked.reshape(-1), left == 0]


@moves(custom("SignalOverlapAdd"))
def _overlap_add(node: Node, x: Tensor, tail: Tensor) -> Tensor:
    """Integers saturate after each sum, so the oldest frame is added first."""
    node.operator.options.ignore("T")
    step, (count, size), rest = node.option("frame_step"), x.shape[-2:], x.shape[:-2]
    if not 0 < step <= size:
        b.refuse(f"frames of {size} cannot be added at a step of {step}")
    overlap = ceil_div(size, step)
    hops, total = in_blocks(x, overlap, step), b.pad_to(tail, (count + overlap - 1) * step)
    for hop in reversed(range(overlap)):
        low, high = ([0] * len(rest) + [each * step] for each in (hop, overlap - 1 - hop))
        term = b.pad(hops[..., hop, :].reshape(*rest, count * step), low, high)
        is_short = x.dtype == I16
        total = saturated(total.astype(I32) + term.astype(I32), I16) if is_short else total + term
    node.keep(1, total[..., count * step :][..., : size - step])
    return total[..., : count * step]
