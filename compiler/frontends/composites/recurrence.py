"""The loop of a recurrent layer."""

from collections.abc import Callable, Sequence

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor

Cell = Callable[[Tensor, Tensor, list[Tensor]], tuple[Tensor, list[Tensor]]]
"""From a step's time, its frame and the states, to its output and the next states."""


def scan(
    cell: Cell, frames: Tensor, states: Sequence[Tensor], backwards: bool = False
) -> list[Tensor]:
    """The output of every step, and then the final states. Time is the first axis.

    An output has the type of the first state. A sequence of one step needs no loop.
    """
    steps = frames.shape[0]
    if steps == 1:
        output, finals = cell(b.constant(0), frames[0], list(states))
        return [output[None], *finals]

    def step(counter: Tensor, carried: list[Tensor]) -> list[Tensor]:
        time = steps - 1 - counter if backwards else counter
        output, new = cell(time, b.dynamic_slice(frames, time, 1)[0], carried[1:])
        return [b.dynamic_update_slice(carried[0], output[None], time), *new]

    return b.for_loop(steps, step, [b.zeros((steps, *states[0].shape), states[0].dtype), *states])
