"""Builds small graphs, and runs them on the simulator."""

import numpy as np

from rowcast.dialects import build as b
from rowcast.driver.pipeline import compile_module
from rowcast.options import Options


def run(function, *arrays, **options):
    """Compile `function` of tensors shaped like `arrays`, and give its output and its result."""
    with b.Graph() as graph, b.layer("layer"):
        inputs = [graph.input(f"x{at}", each.shape, each.dtype) for at, each in enumerate(arrays)]
        graph.output("y", function(*inputs))
    program = compile_module(graph.module, Options(**options))
    result = program.run({f"x{at}": each for at, each in enumerate(arrays)})
    return result.outputs["y"], result


def check(function, expected, *arrays, tolerance=1e-5, **options):
    """Hold a graph's output to `expected`, and give the result."""
    output, result = run(function, *arrays, **options)
    assert output.shape == expected.shape
    scale = tolerance * np.abs(expected).max(initial=1) if expected.dtype.kind == "f" else 0
    np.testing.assert_allclose(output.astype(float), expected.astype(float), rtol=0, atol=scale)
    return result


def small_machine(folder, sram_bytes, vector_bits=2048):
    path = folder / "small.toml"
    path.write_text(
        f'version = 1\nname = "small"\nsram_bytes = {sram_bytes}\nvector_bits = {vector_bits}\n'
    )
    return str(path)


def convolve(image, weights, stride=1, pad=0):
    """A 2-D channels-last convolution, in NumPy."""
    padded = np.pad(image, [(0, 0), (pad, pad), (pad, pad), (0, 0)])
    patches = np.lib.stride_tricks.sliding_window_view(padded, weights.shape[:2], (1, 2))
    return np.einsum("nhwcij,ijcf->nhwf", patches[:, ::stride, ::stride], weights)


def conv(image, weights, stride=1, pad=0, dtype=None):
    """The same, in the `dsp` dialect."""
    return b.convolution(image, weights, (stride,) * 2, (1, 1), (pad,) * 2, (pad,) * 2, 1, dtype)
