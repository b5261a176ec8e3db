import importlib.util

import pytest

from rowcast.frontends import ImportRequest
from rowcast.frontends.tflite import reference_runner
from tests.tensorflow.conftest import tf, tf_keras

__all__ = ["litert", "tf", "tf_keras"]


@pytest.fixture(scope="session")
def litert():
    """Loads a model into LiteRT's reference kernels."""
    if not any(map(importlib.util.find_spec, ("ai_edge_litert", "tensorflow"))):
        pytest.skip("neither LiteRT nor the tensorflow extra is installed")
    return lambda path, **options: reference_runner(path, ImportRequest(**options))
