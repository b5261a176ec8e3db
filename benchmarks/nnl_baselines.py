"""Runs the plain C and plain OpenCL forms of the NNL paper's networks."""

import ctypes
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rowcast.dialects.types import Array, Shape
from rowcast.targets.opencl.program import choose_device

Baseline = Callable[[Array], Array]

_SOURCES = Path(__file__).with_name("baselines")
_LENET = ["c1", "c2", "f1", "f2"]
_LAYERS = {
    "mlp": ["h1", "h2", "out"],
    "lenet5": [*_LENET, "out"],
    "lstm": ["lstm", "out"],
    "lrcn": [*_LENET, "f3", "lstm", "out"],
}
_NONE, _RELU, _SIGMOID = range(3)


def plain_c(name: str, weights: Mapping[str, Array], shape: Shape, folder: Path) -> Baseline:
    """`shape` is that of the output. The library is built in `folder`."""
    library = folder / f"{name}.so"
    flags = ["-O2", "-march=native", "-shared", "-fPIC"]
    subprocess.run(["gcc", *flags, _SOURCES / "networks.c", "-lm", "-o", library], check=True)
    entry = getattr(ctypes.CDLL(str(library)), name)
    keys = [f"{layer}.{part}" for layer in _LAYERS[name] for part in "wub"]
    addresses = [weights[key].ctypes.data for key in keys if key in weights]
    parameters = (ctypes.c_void_p * len(addresses))(*addresses)
    y = np.empty(shape, np.float32)
    result = ctypes.c_void_p(y.ctypes.data)

    def run(x: Array) -> Array:
        entry(parameters, ctypes.c_void_p(x.ctypes.data), result)
        return y

    return run


class PlainOpenCl:
    """Weights and activations stay on the device, and each launch has its arguments set once."""

    def __init__(self, name: str, weights: Mapping[str, Array], x: Array, shape: Shape) -> None:
        import pyopencl

        self._cl: Any = pyopencl
        self._context = pyopencl.Context([choose_device()])
        self._queue = pyopencl.CommandQueue(self._context)
        self._program = pyopencl.Program(
            self._context, (_SOURCES / "layers.cl").read_text()
        ).build()
        self._weights = weights
        self._frames = shape[0] if len(shape) > 1 else 1
        self._launches: list[tuple[Any, Shape, tuple[Any, ...]]] = []
        self._y = np.empty(shape, np.float32)
        self._input = self._output = self._buffer(x)
        for layer in _LAYERS[name]:
            self._add_layer(layer)

    def __call__(self, x: Array) -> Array:
        self._cl.enqueue_copy(self._queue, self._input, x, is_blocking=False)
        for kernel, grid, _ in self._launches:
            self._cl.enqueue_nd_range_kernel(self._queue, kernel, grid, None)
        self._cl.enqueue_copy(self._queue, self._y, self._output)
        return self._y

    def _add_layer(self, layer: str) -> None:
        w, b = self._weights[f"{layer}.w"], self._weights[f"{layer}.b"]
        if w.ndim == 4:
            size = {"c1": 32, "c2": 14}[layer]
            self._apply("convolve", len(w) * (size - 4) ** 2, w, b, w.shape[1], size)
            self._apply("pool", len(w) * (size - 4) ** 2 // 4, size - 4)
            return
        kind = {"h1": _SIGMOID, "h2": _SIGMOID, "f1": _RELU, "f2": _RELU}.get(layer, _NONE)
        self._apply("dense", len(w), w, b, w.shape[1], kind)
        if layer == "lstm":
            cells, u = len(w) // 4, self._buffer(self._weights["lstm.u"])
            hidden, memory = (self._buffer(np.zeros((self._frames, cells))) for _ in range(2))
            for step in range(self._frames):
                self._launch("recur", (cells,), hidden, memory, self._output, u, np.int32(step))
            self._output = hidden

    def _apply(self, kernel: str, outputs: int, *rest: Array | int) -> None:
        """A layer on the output so far."""
        x, self._output = self._output, self._buffer(np.zeros((self._frames, outputs)))
        arguments = (
            np.int32(item) if isinstance(item, int) else self._buffer(item) for item in rest
        )
        self._launch(kernel, (outputs, self._frames), self._output, x, *arguments)

    def _launch(self, name: str, grid: Shape, *arguments: Any) -> None:
        kernel = self._cl.Kernel(self._program, name)
        kernel.set_args(*arguments)
        self._launches.append((kernel, grid, arguments))

    def _buffer(self, array: Array) -> Any:
        contents = np.ascontiguousarray(array, np.float32)
        return self._cl.Buffer(self._context, self._cl.mem_flags.COPY_HOST_PTR, hostbuf=contents)
