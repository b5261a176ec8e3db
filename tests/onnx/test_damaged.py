"""Damaged and oversized models end in a RowcastError, and external data stays in its folder."""

import os
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

from rowcast.dialects.evaluate import evaluate
from rowcast.dialects.verify import verify
from rowcast.frontends import import_model
from rowcast.support.errors import LimitError, ModelError, RowcastError
from tests.fuzz.damage import damaged
from tests.fuzz.generate import generate
from tests.onnx.support import floats, ints, load, one_node
from tests.support.onnx_models import assert_close, make_model, node, normal, oracle

X = {"x": normal(2, 3)}


def dense():
    return make_model([node("MatMul", "x w", "y")], X, {"w": normal(3, 4)})


def try_damaged(folder, seeds, each):
    """Damage is refused, or leaves a model that means what it means to onnxruntime."""
    path, outcomes = folder / "model.onnx", Counter()
    for seed in seeds:
        sample, rng = generate(seed, largest=300), np.random.default_rng(seed)
        verify(load(folder, sample.model()))
        for _ in range(each):
            path.write_bytes(damaged(sample.model(), rng))
            try:
                module = import_model(path)
            except RowcastError as error:
                assert str(path) in str(error)
                outcomes["refused"] += 1
                continue
            verify(module)
            outcomes[against_onnxruntime(module, path, sample.inputs)] += 1
    assert outcomes["refused"] > outcomes.total() / 2
    assert outcomes["agrees"] > outcomes.total() / 20
    # The standard gives no meaning to a few, such as those with `keepdims=-1`.
    assert outcomes["differs"] <= outcomes["agrees"] / 10


def against_onnxruntime(module, path, inputs):
    if b"Loop" in path.read_bytes():  # A damaged one may run for hours.
        return "not run"
    try:
        got = evaluate(module, inputs)
    except RowcastError:
        return "not run"
    try:
        with ProcessPoolExecutor(1, get_context("fork")) as apart:  # It crashes on some.
            want = apart.submit(oracle, path, inputs).result()
    except Exception:  # onnxruntime's errors have no common base.
        return "not run"
    try:
        assert_close({name: got[name].astype(want[name].dtype) for name in want}, want, 1e-2)
    except AssertionError:
        return "differs"
    return "agrees"


def test_damaged_models(tmp_path):
    try_damaged(tmp_path, range(15), each=10)


@pytest.mark.sweep
def test_many_damaged_models(tmp_path):
    try_damaged(tmp_path, range(15, 1015), each=20)


def test_every_truncation_is_refused(tmp_path):
    whole, path = dense().SerializeToString(), tmp_path / "model.onnx"
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(ModelError, match=r"model\.onnx"):
            import_model(path)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([node("Add", "x b", "a"), node("Neg", "a", "b"), node("Neg", "b", "y")], "cycle"),
        ([node("Neg", "ghost", "y")], "nothing computes 'ghost'"),
        ([node("Neg", "x", "y"), node("Abs", "x", "y")], "two nodes compute 'y'"),
        ([node("Softmax", "x", "y", axis=1.0)], "wrong type"),
        ([node("Softmax", "x", "y", axis=2, name="head")], "'head'.*no axis 2"),
        ([node("Softmax", "x", "y", temperature=2)], "no attribute 'temperature'"),
        ([node("Add", "x", "y")], "cannot have 1 inputs"),
    ],
)
def test_messages_name_the_damage(tmp_path, nodes, message):
    model = dense()
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    with pytest.raises(ModelError, match=message):
        load(tmp_path, model)


def test_a_terabyte_in_a_kilobyte_is_refused(tmp_path):
    huge = [10**6, 10**6]
    weight, port = dense(), dense()
    weight.graph.initializer[0].dims[:] = huge
    port.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 10**12
    bounds = {"start": np.int64(0), "limit": np.int64(10**12), "step": np.int64(1)}
    for model in [
        weight,
        port,
        make_model([node("ConstantOfShape", "shape", "y")], X, {"shape": ints(*huge)}),
        make_model([node("Range", "start limit step", "y")], X, bounds),
        one_node("Tile", X["x"], ints(*huge))[0],
        one_node("Expand", floats(1), ints(*huge))[0],
        one_node("OneHot", ints(*range(1000)), np.int64(2**28), floats(0, 1))[0],
        one_node("MaxPool", normal(1, 1, 1), kernel_shape=[10**6], pads=[10**6, 0], results=2)[0],
        one_node("Pad", X["x"], ints(0, 0, 0, 10**12), mode="reflect")[0],
        one_node("Resize", X["x"], None, floats(1, 1e12))[0],
        one_node("DFT", normal(1, 8, 1), np.int64(10**12))[0],
    ]:
        with pytest.raises(LimitError, match="limit"):
            load(tmp_path, model)


def with_external_weights(folder, location):
    """Writes the weights to `location`, as seen from the model's folder, and returns the model."""
    model = dense()
    weight = model.graph.initializer[0]
    folder.mkdir(exist_ok=True)
    (folder / location).write_bytes(b"pad!" + numpy_helper.to_array(weight).tobytes())
    weight.ClearField("raw_data")
    weight.data_location = TensorProto.EXTERNAL
    for key, value in {"location": str(location), "offset": "4", "length": "48"}.items():
        weight.external_data.add(key=key, value=value)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def test_external_data_behind_a_hub_caches_links(tmp_path):
    with_external_weights(tmp_path / "blobs", "weights.bin")
    (tmp_path / "snapshot").mkdir()
    for name in ("model.onnx", "weights.bin"):
        (tmp_path / "snapshot" / name).symlink_to(tmp_path / "blobs" / name)
    result = evaluate(import_model(tmp_path / "snapshot/model.onnx"), X)
    np.testing.assert_allclose(result["y"], X["x"] @ normal(3, 4), atol=1e-6)


def test_external_data_in_a_store_that_repositories_share(tmp_path):
    with_external_weights(tmp_path, "weights.bin")
    repository = tmp_path / "hub/models--owner--name"
    snapshot = repository / "snapshots/commit/onnx"
    for name, digest in (("model.onnx", "aa01"), ("weights.bin", "bb02")):
        stored = tmp_path / "hub/blobs" / digest[:2] / digest
        for folder in (stored.parent, repository / "blobs", snapshot):
            folder.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).rename(stored)
        (repository / "blobs" / digest).symlink_to(stored)
        (snapshot / name).symlink_to(f"../../../blobs/{digest}")
    result = evaluate(import_model(snapshot / "model.onnx"), X)
    np.testing.assert_allclose(result["y"], X["x"] @ normal(3, 4), atol=1e-6)
    with pytest.raises(ModelError, match="outside the model's folder"):
        import_model(with_external_weights(snapshot, "../../../blobs/bb02"))


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_external_data_outside_the_folder_is_refused(tmp_path, way):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/link.bin").symlink_to(tmp_path / "other.bin")
    location = {"relative": "../other.bin", "absolute": tmp_path / "other.bin", "link": "link.bin"}[
        way
    ]
    with pytest.raises(ModelError, match="outside the model's folder"):
        import_model(with_external_weights(tmp_path / "model", location))


def test_external_data_that_is_short_or_missing(tmp_path):
    path = with_external_weights(tmp_path, "weights.bin")
    os.truncate(tmp_path / "weights.bin", 20)
    with pytest.raises(ModelError, match="cut short"):
        import_model(path)
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(ModelError, match=r"weights\.bin.*missing"):
        import_model(path)
