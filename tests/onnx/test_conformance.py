"""A sample of the standard's node tests, through the whole compiler.

Each gives the standard's answer, or is listed here as refused.
"""

import warnings
import zlib

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

import rowcast
from tests.support.onnx_models import assert_close

ONE_IN = 16
REFUSED = {
    "test_adam_multiple",
    "test_ai_onnx_ml_tree_ensemble_set_membership",
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
    "test_dequantizepacked_empty",
    "test_image_decoder_decode_bmp_rgb",
}

_RANDOM = ("bernoulli", "training_dropout")


def sample():
    """A test is picked by its name, so new tests in `onnx` displace none."""
    with warnings.catch_warnings(action="ignore"):
        cases = load_model_tests(kind="node")
    return [
        case
        for case in cases
        if zlib.crc32(case.name.encode()) % ONE_IN == 0
        and not any(word in case.name for word in ("_expanded", *_RANDOM))
        and all(is_ordinary(value) for side in case.data_sets[0] for value in side)
    ]


def is_ordinary(value):
    return isinstance(value, np.ndarray | np.generic) and value.dtype.char in "?bBhHiIlLefd"


def by_name(ports, values):
    return {port.name: np.asarray(value) for port, value in zip(ports, values, strict=True)}


def answer(path, inputs):
    """The tests pass shapes and axes as inputs, so a refused model is tried with those fixed."""
    settings = {name: x for name, x in inputs.items() if x.ndim <= 1 and x.size <= 10}
    data = next(iter(inputs), None)
    for constants in ({}, {n: x for n, x in settings.items() if n != data}, settings):
        try:
            program = rowcast.compile(path, constants=constants)
        except rowcast.ModelError:
            continue
        return program.run({n: x for n, x in inputs.items() if n not in constants}).outputs
    return None


def test_a_sample_of_the_node_tests(tmp_path):
    cases, refused = sample(), set()
    for case in cases:
        graph, (inputs, outputs) = case.model.graph, case.data_sets[0]
        onnx.save(case.model, tmp_path / "model.onnx")
        want = by_name(graph.output, outputs)
        try:
            got = answer(tmp_path / "model.onnx", by_name(graph.input, inputs))
            if got is None:
                refused.add(case.name)
            else:
                is_half = any(value.dtype == np.float16 for value in want.values())
                assert_close(got, want, 1e-2 if is_half else 1e-3)
        except Exception as error:
            error.add_note(f"in {case.name}")
            raise
    assert len(cases) > 50
    assert refused == REFUSED
