"""Makes one size of a graph's inputs a bounded one, and fills the padding with junk."""

from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import numpy as np

from rowcast.runtime.interface import Interface
from tests.fuzz.sample import Rejected

SYMBOL = "n"


def draw_bounds(sample, seed):
    """The size that is to be bounded, and its bounds. None if the inputs have no such size."""
    rng = np.random.default_rng([seed, 2])
    sizes = sorted({size for x in sample.inputs.values() for size in x.shape if 1 < size < 2000})
    if not sizes:
        return None
    size = int(rng.choice(sizes))
    return size, (int(rng.choice([1, size - 1, size // 2])), size + int(rng.choice([0, 1, 3, 20])))


def with_symbol(model, size):
    for port in model.graph.input:
        for dim in port.type.tensor_type.shape.dim:
            if dim.dim_value == size:
                dim.dim_param = SYMBOL
    return model


def at_other_size(sample, size, other):
    """The graph on shorter inputs, unless a constant of it fixes their size."""
    inputs = {
        name: np.array(x[tuple(slice(other if extent == size else None) for extent in x.shape)])
        for name, x in sample.inputs.items()
    }
    shorter = replace(sample, inputs=inputs)
    try:
        # A node at a time, as onnxruntime aborts on some nodes that follow an invalid one.
        for count in range(1, len(sample.nodes) + 1):
            replace(shorter, nodes=sample.nodes[:count]).reference()
    except Rejected:
        return None
    return shorter


@contextmanager
def junk_in_padding():
    """A caller in C may leave anything there."""
    padded = Interface.padded

    def with_junk(interface, inputs):
        raw = padded(interface, inputs)
        for name, value in inputs.items():
            raw[name][...] = np.nan if value.dtype.kind == "f" else 99
            raw[name][tuple(map(slice, value.shape))] = value
        return raw

    with mock.patch.object(Interface, "padded", with_junk):
        yield
