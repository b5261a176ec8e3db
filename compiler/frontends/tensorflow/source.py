"""What every TensorFlow format is loaded as: named inputs, and a function to trace."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from rowcast.frontends.signature import DeclaredInput, Input
from rowcast.support.errors import UnsupportedError

HIDDEN_SCOPE = "rowcast_scope"
"""Names a scope of our own making, which is left out of layer names."""
GUARD = f"{HIDDEN_SCOPE}_guard"
"""Names a control input that tells whether a node's branch of a TensorFlow 1 condition is taken."""
_CALL_WRAPPERS = ("StatefulPartitionedCall", "PartitionedCall", HIDDEN_SCOPE)


def node_path(scoped_name: str) -> str:
    """A node's name, without the function calls that saving wrapped it in."""
    parts = [part for part in scoped_name.split("/") if not part.startswith(_CALL_WRAPPERS)]
    return "/".join(filter(None, parts))


@dataclass(frozen=True)
class Source:
    """A loaded model. `call` takes a tensor for each input, and gives one for each output."""

    inputs: list[DeclaredInput]
    outputs: list[str]
    call: Callable[[list[tf.Tensor]], Sequence[tf.Tensor]]
    layer_name: Callable[[str], str] = node_path
    """From the scoped name of a traced node to the name that the user knows."""
    owner: object = None
    """Keeps the variables alive: TensorFlow's functions refer to them weakly."""

    def function(self, inputs: Sequence[Input], *, through_xla: bool) -> Any:
        """A `tf.function` of the inputs that are not pinned."""

        def main(*arguments: tf.Tensor) -> list[tf.Tensor]:
            free = iter(arguments)
            fed = [tf.constant(port.value) if port.is_pinned else next(free) for port in inputs]
            results = list(self.call(fed))
            for name, result in zip(self.outputs, results, strict=True):
                host_dtype(result.dtype, f"output {name!r}", "--output-at")
            return results

        return tf.function(main, jit_compile=through_xla, autograph=False)


def host_dtype(dtype: Any, what: str, flag: str) -> np.dtype[Any]:
    """The NumPy type of a port. Only real numbers and booleans can cross to the DSP."""
    dtype = tf.as_dtype(dtype).base_dtype
    if dtype.is_numpy_compatible and not dtype.is_quantized:
        found: np.dtype[Any] = np.dtype(dtype.as_numpy_dtype)
        if found.kind in "biuf":
            return found
    raise UnsupportedError(
        f"{what} has type {dtype.name}, but a program takes and gives real numbers and booleans "
        f"only; cut the graph at a numeric tensor with {flag}"
    )


def declare_input(name: str, dtype: Any, shape: Any) -> DeclaredInput:
    sizes = tf.TensorShape(shape)
    return DeclaredInput(
        name,
        host_dtype(dtype, f"input {name!r}", "--input-at"),
        None if sizes.rank is None else tuple(sizes.as_list()),
    )
