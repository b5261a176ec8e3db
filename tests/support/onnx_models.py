"""Small ONNX models for tests, and onnxruntime as their oracle."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import rowcast


def node(op_type, inputs, outputs, **attributes):
    """`node("Conv", "x w", "y", strides=[2, 2])`. Names come as a list or parted by spaces."""
    inputs, outputs = (s.split() if isinstance(s, str) else s for s in (inputs, outputs))
    return helper.make_node(op_type, inputs, outputs, **attributes)


def normal(*shape, seed=0, scale=1.0):
    """Seeded float32 values."""
    rng = np.random.default_rng([seed, *shape])
    return np.asarray(rng.normal(0, scale, shape), np.float32)


def make_model(nodes, inputs, weights=None, outputs=None, opset=17):
    """A model whose inputs look like the arrays in `inputs`; its outputs are the last node's."""
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in inputs.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs or nodes[-1].output]
    constants = [numpy_helper.from_array(np.asarray(w), n) for n, w in (weights or {}).items()]
    graph = helper.make_graph(nodes, "test", ports, results, constants)
    opsets = {each.domain: 1 for each in nodes} | {"": opset}
    imports = [helper.make_opsetid(*pair) for pair in opsets.items()]
    model = helper.make_model(graph, opset_imports=imports, ir_version=10)
    return onnx.shape_inference.infer_shapes(model)


def save_model(folder, nodes, inputs, weights=None, outputs=None, opset=17):
    """Write `make_model`'s model into a folder, and return its path."""
    path = folder / "model.onnx"
    onnx.save(make_model(nodes, inputs, weights, outputs, opset), path)
    return path


def oracle(model, inputs):
    """onnxruntime's outputs, by name, for a model or its path."""
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 3
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    session = onnxruntime.InferenceSession(source, settings)
    names = [port.name for port in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True))


def assert_close(got, want, tolerance=1e-4):
    """Same names, shapes and types. Floats may be off by `tolerance` of the largest magnitude."""
    assert list(got) == list(want)
    for name, expected in want.items():
        actual, expected = np.asarray(got[name]), np.asarray(expected)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
        if expected.dtype.kind == "f":
            scale = float(np.abs(expected[np.isfinite(expected)]).max(initial=1e-3))
            np.testing.assert_allclose(actual, expected, 0, tolerance * scale, err_msg=name)
        else:
            np.testing.assert_array_equal(actual, expected, err_msg=name)


def check_model(path, inputs, tolerance=1e-4, **options):
    """Compile and run a model, hold it to onnxruntime's answer, and return the result."""
    result = rowcast.compile(path, **options).run(inputs)
    assert_close(result.outputs, oracle(path, inputs), tolerance)
    return result
