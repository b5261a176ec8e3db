"""Checks imported IR with the dialect's evaluator, which is far quicker than compiling it."""

import numpy as np
import onnx
from onnx import helper

from rowcast.dialects import read
from rowcast.dialects.evaluate import evaluate
from rowcast.dialects.verify import verify
from rowcast.frontends import ImportRequest, import_model
from tests.support.onnx_models import assert_close, make_model, node, oracle


class Fed:
    """Marks an operand of `check_node` as an input. The first operand always is one."""

    def __init__(self, array):
        self.array = np.asarray(array)


def ints(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


def load(folder, model, **request):
    path = folder / "model.onnx"
    onnx.save(model, path)
    module = import_model(path, ImportRequest(**request))
    verify(module)
    return module


def check(folder, model, inputs, tolerance=1e-5):
    """Holds a model to onnxruntime's answer, and returns its IR."""
    module = load(folder, model)
    assert_close(evaluate(module, inputs), oracle(model, inputs), tolerance)
    return module


def one_node(op_type, first, *others, opset=21, results=1, **attributes):
    """A model of one node, and its inputs. None leaves an operand out."""
    operands = {f"in{position}": operand for position, operand in enumerate([Fed(first), *others])}
    inputs = {name: operand.array for name, operand in operands.items() if isinstance(operand, Fed)}
    weights = {name: w for name, w in operands.items() if name not in inputs and w is not None}
    names = ["" if operand is None else name for name, operand in operands.items()]
    nodes = [node(op_type, names, [f"out{position}" for position in range(results)], **attributes)]
    return make_model(nodes, inputs, weights, opset=opset), inputs


def check_node(folder, *arguments, tolerance=1e-5, **keywords):
    return check(folder, *one_node(*arguments, **keywords), tolerance)


def subgraph(nodes, inputs, outputs):
    """`inputs` maps names to arrays of their type; `outputs` are names that spaces part."""
    ports = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(x.dtype), None if x.ndim else ()
        )
        for name, x in inputs.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs.split()]
    return helper.make_graph(nodes, "body", ports, results)


def ops_named(module, name):
    return [op for op in read.walk(module) if op.name == name]
