import importlib.util

import pytest

from rowcast.frontends.frameworks import require


def _package(name):
    if importlib.util.find_spec(name) is None:
        pytest.skip("the tensorflow extra is not installed")
    return require(name)


@pytest.fixture(scope="session")
def tf():
    return _package("tensorflow")


@pytest.fixture(scope="session")
def keras(tf):
    return _package("keras")


@pytest.fixture(scope="session")
def tf_keras(tf):
    return _package("tf_keras")


@pytest.fixture
def freeze(tf, tmp_path):
    """Saves a function as a frozen graph with the inputs in0:0, in1:0... and outputs out0:0..."""

    def save(function, *arrays):
        def named(*arguments):
            results = tf.nest.flatten(function(*arguments))
            return [tf.identity(result, f"out{n}") for n, result in enumerate(results)]

        specs = [tf.TensorSpec(x.shape, x.dtype, f"in{n}") for n, x in enumerate(arrays)]
        graph = tf.function(named, autograph=False).get_concrete_function(*specs).graph
        path = tmp_path / "graph.pb"
        path.write_bytes(graph.as_graph_def().SerializeToString())
        return path

    return save
