import pytest

from rowcast.frontends import ImportRequest
from rowcast.frontends.tflite import reference_runner
from tests.tensorflow.conftest import tf, tf_keras

__all__ = ["litert", "tf", "tf_keras"]


@pytest.fixture(scope="session")
def litert():
    """Loads a model into LiteRT's reference kernels."""
    return lambda path, **options: reference_runner(path, ImportRequest(**options))
