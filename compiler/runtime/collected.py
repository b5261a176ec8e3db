"""Gathers the outputs of many calls in temporary files, so that a long run needs little memory."""

import math
from contextlib import ExitStack
from itertools import accumulate
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np

from rowcast.runtime.program import Tensors


class Collected(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self._files: dict[str, tuple[IO[bytes], np.dtype[Any]]] = {}
        self._runs: dict[str, list[tuple[tuple[int, ...], int]]] = {}
        """Each output's shapes, with the number of calls in a row that gave each."""

    def add(self, outputs: Tensors) -> None:
        for name, value in outputs.items():
            if name not in self._files:
                self._files[name] = self.enter_context(TemporaryFile()), value.dtype  # noqa: SIM115
            self._files[name][0].write(value.tobytes())
            runs = self._runs.setdefault(name, [])
            calls = runs.pop()[1] if runs and runs[-1][0] == value.shape else 0
            runs.append((value.shape, calls + 1))

    def stacked(self) -> Tensors:
        """An output whose size changes cannot be stacked, and is `NAME/FRAME` for each frame."""
        outputs: Tensors = {}
        for name, (file, dtype) in self._files.items():
            file.flush()
            flat = np.memmap(file, dtype, "r") if file.tell() else np.zeros(0, dtype)
            match self._runs[name]:
                case [(shape, calls)]:
                    outputs[name] = flat.reshape(calls, *shape)
                case runs:
                    shapes = [shape for shape, calls in runs for _ in range(calls)]
                    parts = np.split(flat, list(accumulate(map(math.prod, shapes))))
                    for at, shape in enumerate(shapes):
                        outputs[f"{name}/{at}"] = parts[at].reshape(shape)
        return outputs
