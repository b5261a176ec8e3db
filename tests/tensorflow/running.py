"""Builds models, and runs them in two ways: the IR in NumPy, or the object on the simulator."""

from contextlib import contextmanager

import numpy as np
import pytest

import rowcast
from rowcast.dialects.evaluate import Evaluator
from rowcast.dialects.verify import verify
from rowcast.frontends import ImportRequest, import_model


def evaluated(path, **options):
    module = import_model(path, ImportRequest(**options))
    verify(module)
    return Evaluator(module).run


def simulated(path, **options):
    program = rowcast.compile(path, **options)
    return lambda inputs: program.run(inputs).outputs


both_ways = pytest.mark.parametrize(
    "load", [evaluated, pytest.param(simulated, marks=pytest.mark.sweep)]
)


@contextmanager
def version_1(tf, path):
    """Builds a graph with Switch and Merge nodes, and saves it on leaving."""
    v1 = tf.compat.v1
    v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as graph:
            yield v1
    finally:
        v1.enable_control_flow_v2()
    path.write_bytes(graph.as_graph_def().SerializeToString())


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def assert_same(got, want, tolerance=2e-5):
    """Floats may be off by a share of the largest value; integers, by `tolerance` if whole."""
    want = np.asarray(want)
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    is_float = want.dtype.kind == "f"
    got, want = got.astype(np.float64), want.astype(np.float64)
    scale = np.abs(want[np.isfinite(want)]).max(initial=1e-3)
    np.testing.assert_allclose(got, want, 0, tolerance * scale if is_float else int(tolerance))
