"""Runs NNL text, and its gradients, on a target or on the reference evaluator."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.evaluate import evaluate
from rowcast.dialects.verify import verify
from rowcast.frontends import ImportRequest, import_model
from rowcast.frontends.nnl import read_network
from rowcast.frontends.nnl.emit import emit_network
from rowcast.options import Options
from rowcast.passes.autodiff import differentiate, value_and_gradient


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def assert_close(got, want, tolerance=2e-5):
    want = np.asarray(want)
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * max(np.abs(want).max(), 1e-6))


@contextmanager
def saved(text):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "net.nnl")
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        yield path


def imported(text, **request):
    with saved(text) as path:
        module = import_model(path, ImportRequest(**request))
    verify(module)
    return module


def execute(module, inputs, target=None):
    if target is None:
        return evaluate(module, inputs)
    from rowcast.driver.pipeline import compile_module

    return compile_module(module, Options(target=target)).run(inputs).outputs


def run(text, inputs, /, target=None, **request):
    return execute(imported(text, **request), inputs, target)


def gradient_module(network, shapes, cotangents, batch):
    def weighted_sum(values):
        outputs = emit_network(network, dict(zip(shapes, values, strict=True)), batch, True)
        total = sum((outputs[name] * weight).sum() for name, weight in cotangents.items())
        return [total, *(outputs[name] for name in cotangents)]

    with b.Graph() as graph:
        arguments = [graph.input(name, shape) for name, shape in shapes.items()]
        results, found = value_and_gradient("f", weighted_sum, arguments, range(len(shapes)))
        for name, tensor in zip([*cotangents, *shapes], results[1:] + found, strict=True):
            graph.output(f"at {name}", tensor)
    verify(graph.module)
    differentiate(graph.module)
    verify(graph.module)
    return graph.module


def gradients(text, sources, cotangents, batch=None, target=None):
    """The outputs, and the gradient of sum(output * cotangent) at each input and parameter."""
    with saved(text) as path:
        network = read_network(path, ImportRequest())
    shapes = {name: value.shape for name, value in sources.items()}
    results = execute(gradient_module(network, shapes, cotangents, batch), sources, target)
    return {name.removeprefix("at "): value for name, value in results.items()}


def around(block, call, ports="x y = portblock();"):
    """A network of one instance, `f`."""
    return f"{block}\n{ports}\nf = {call};\nx -> f -> y\n"
