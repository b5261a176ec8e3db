"""A few lines of sugar over `onnx.helper`, for writing networks with seeded weights."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from math import prod, sqrt
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

OPSET = 17
IR_VERSION = 8


class Network:
    """Collects nodes in order. A tensor is its name, and a node is named after its result."""

    def __init__(self, name: str, seed: int = 0) -> None:
        self._graph = helper.make_graph([], name, [], [])
        self._rng = np.random.default_rng(seed)
        self._uses: Counter[str] = Counter()

    def input(self, name: str, shape: Sequence[int], dtype: DTypeLike = np.float32) -> str:
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._graph.input.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def constant(self, values: ArrayLike) -> str:
        name = self._fresh("constant")
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def weights(self, shape: Sequence[int], deviation: float) -> str:
        return self.constant(self._rng.normal(0, deviation, shape).astype(np.float32))

    def op(self, kind: str, *operands: str, name: str = "", **attributes: Any) -> str:
        name = name or self._fresh(kind.lower())
        self._graph.node.append(helper.make_node(kind, operands, [name], name, **attributes))
        return name

    def dense(self, x: str, fan_in: int, fan_out: int, name: str = "") -> str:
        weights = self.weights((fan_out, fan_in), sqrt(2 / fan_in))
        bias = self.weights((fan_out,), 0.1)
        return self.op("Gemm", x, weights, bias, name=name or self._fresh("dense"), transB=1)

    def perceptron(self, x: str, widths: Sequence[int]) -> str:
        """Dense layers from each width to the next, each followed by a ReLU."""
        for fan_in, fan_out in pairwise(widths):
            x = self.op("Relu", self.dense(x, fan_in, fan_out))
        return x

    def conv(self, x: str, shape: Sequence[int], name: str = "", **attributes: Any) -> str:
        """A convolution with a bias. `shape` is that of the weights, filters first."""
        weights = self.weights(shape, sqrt(2 / prod(shape[1:])))
        return self.op("Conv", x, weights, self.weights(shape[:1], 0.1), name=name, **attributes)

    def finish(self, *outputs: str) -> onnx.ModelProto:
        self._graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(self._graph, opset_imports=opsets, ir_version=IR_VERSION)
        model.doc_string = "The weights are seeded random numbers, not trained."
        return onnx.shape_inference.infer_shapes(model, strict_mode=True)

    def _fresh(self, stem: str) -> str:
        self._uses[stem] += 1
        return f"{stem}{self._uses[stem]}"
