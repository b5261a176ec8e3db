"""Whether a comparison shows anything, and made-up inputs with which it does.

Two programs agree on NaN, or on an output that ignores its inputs, however wrong one of them is.
"""

from collections.abc import Callable, Collection, Iterator, Mapping

import numpy as np
from mlir import ir

from rowcast.dialects import read
from rowcast.dialects.ports import read_ports
from rowcast.dialects.types import Array
from rowcast.passes.precision.error import scales_of
from rowcast.verification.metrics import Frames, is_exact, stacked

# From normal values to those of each draw: positive, faint and loud ones follow plain ones.
_RESHAPINGS: tuple[Callable[[Array], Array], ...] = (
    lambda x: x,
    lambda x: x,
    lambda x: np.abs(x) % 1,
    lambda x: np.abs(x) + 1,
    lambda x: x / 100,
    lambda x: x / 10_000,
    lambda x: np.abs(x) % 1,
    lambda x: np.abs(x) + 1,
    lambda x: np.abs(x) % 1 * 255,
    lambda x: x * 100,
)
_SATURATION = 1e-3


def draws(random_inputs: Callable[[int], Mapping[str, Array]]) -> Iterator[dict[str, Array]]:
    """Inputs from several distributions in turn. `random_inputs` takes the draw's number."""
    for number, reshaped in enumerate(_RESHAPINGS):
        yield {
            name: np.asarray(reshaped(array), array.dtype) if array.dtype.kind == "f" else array
            for name, array in random_inputs(number).items()
        }


def outputs_that_depend_on(module: ir.Module, inputs: Collection[str]) -> list[str]:
    """Directly, or through the state."""
    ports, block = read_ports(module), read.body_of(read.function_named(module))
    sources = set(inputs)
    while True:
        arguments = zip(ports.arguments, block.arguments, strict=True)
        reached = {value for port, value in arguments if port.name in sources}
        for op in read.ops_in(block):
            if any(value in reached for each in (op, *read.walk(op)) for value in each.operands):
                reached.update(op.results)
        results = zip(ports.results, read.terminator_of(block).operands, strict=True)
        found = [port for port, value in results if value in reached]
        updated = {port.updates for port in found if port.updates is not None}
        if updated <= sources:
            return [port.name for port in found if not port.is_state and port.type.size]
        sources |= updated


def unmoved(results: Frames, names: Collection[str], tolerance: float) -> list[str]:
    """The outputs for which one frame's values would pass as those of every other frame.

    An index or a flag may well stay the same, while the scores beside it show that the model works.
    """
    values = {name: stacked(results, name) for name in names}
    still = [name for name in names if not _moves(values[name], tolerance)]
    if len(still) == len(names):
        return still
    return [name for name in still if not is_exact(values[name].dtype)]


def _moves(frames: Array, tolerance: float) -> bool:
    finite, wide = np.isfinite(frames), frames.astype(np.float64)
    high, low = (
        wide.max(0, where=finite, initial=-np.inf),
        wide.min(0, where=finite, initial=np.inf),
    )
    allowed = 0 if is_exact(frames.dtype) else tolerance * scales_of(frames).max(0)
    return bool((high / 2 - low / 2 > allowed / 2).any())


def is_saturated(frames: Array) -> bool:
    """Whether floats lie only at the limits of tanh, a sigmoid or softmax, which hide errors."""
    distances = np.abs(frames[np.isfinite(frames), None] - np.array([-1.0, 0, 1])).min(-1)
    return frames.dtype.kind == "f" and bool((distances < _SATURATION).all())
