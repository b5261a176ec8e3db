"""The format is told from the content, and a file that is no model is named for what it is."""

import codecs
import gzip
import io
import pickle
import zipfile

import numpy as np
import pytest

from rowcast.dialects.evaluate import evaluate
from rowcast.driver.pipeline import import_graph
from rowcast.frontends import Format, detect_format, import_model
from rowcast.options import Options
from rowcast.passes.dumps import module_text
from rowcast.support.errors import ModelError
from tests.support.onnx_models import make_model, node, normal

X = {"x": normal(2)}
ONNX = make_model([node("Neg", "x", "y")], X).SerializeToString()
NNL = "# A layer.\r\nx y = streamblock();\r\n"


def zipped(*names):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in names:
            archive.writestr(name, "{}")
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (ONNX, Format.ONNX),
        (b"\x1c\0\0\0TFL3" + bytes(24), Format.TFLITE),
        (b"\x89HDF\r\n\x1a\n" + bytes(24), Format.H5),
        (zipped("config.json", "model.weights.h5"), Format.KERAS),
        (b"\x0a\x0a\x0a\x01x\x12\x05Const", Format.GRAPH_DEF),
        (codecs.BOM_UTF8 + NNL.encode(), Format.NNL),
        (b"module {\n  func.func @main() {\n", Format.DUMP),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
@pytest.mark.parametrize("name", ["my model.PB", "model"])
def test_the_name_does_not_matter(tmp_path, name, content, kind):
    (tmp_path / name).write_bytes(content)
    assert detect_format(tmp_path / name) == (kind, tmp_path / name)


def test_a_saved_model_by_its_folder_or_its_file(tmp_path):
    (tmp_path / "saved_model.pb").write_bytes(b"\x08\x01\x12\x02\x0a\0")
    for path in (tmp_path, tmp_path / "saved_model.pb"):
        assert detect_format(path) == (Format.SAVED_MODEL, tmp_path)


@pytest.mark.parametrize(
    ("message", "content"),
    [
        ("empty", b""),
        ("git lfs pull", b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"),
        ("PyTorch checkpoint", zipped("archive/data.pkl")),
        ("PyTorch checkpoint", pickle.dumps({}, 2)),
        ("safetensors", (2).to_bytes(8, "little") + b'{"'),
        ("rowcast run", b"\x7fELF" + bytes(60)),
        ("unpack it", gzip.compress(ONNX, mtime=0)),
        ("cut short", zipped("config.json")[:-9]),
        ("arrays", zipped("x.npy")),
        ("web page", b"\n<!DOCTYPE html>"),
        ("text file", b"Dear reader,\n"),
        ("not a model", b"\xff\xd8\xff\xe0\0\x10JFIF"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_model(tmp_path, message, content):
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(ModelError, match=rf"model\.onnx: .*{message}"):
        import_model(tmp_path / "model.onnx")


def test_a_missing_file_and_a_folder_around_the_model(tmp_path):
    with pytest.raises(ModelError, match="no such file"):
        import_model(tmp_path / "net.onnx")
    (tmp_path / "net.onnx").write_bytes(ONNX)
    with pytest.raises(ModelError, match=r"did you mean .*net\.onnx"):
        import_model(tmp_path)


def test_a_dump_is_a_model(tmp_path):
    (tmp_path / "net.onnx").write_bytes(ONNX)
    (tmp_path / "dump").write_text(module_text(import_model(tmp_path / "net.onnx")))
    np.testing.assert_array_equal(
        evaluate(import_graph(tmp_path / "dump", Options()), X)["y"], -X["x"]
    )
    with pytest.raises(ModelError, match="ports of an IR dump are fixed"):
        import_graph(tmp_path / "dump", Options(shapes={"x": (3,)}))


def test_a_dump_may_hold_a_loop(tmp_path):
    top_two = [node("TopK", "x k", "values indices")]
    model = make_model(top_two, X, {"k": np.int64([2])})
    (tmp_path / "net.onnx").write_bytes(model.SerializeToString())
    text = module_text(import_model(tmp_path / "net.onnx"))
    assert "scf.for" in text
    (tmp_path / "dump").write_text(text)
    got = evaluate(import_graph(tmp_path / "dump", Options()), X)["values"]
    np.testing.assert_array_equal(got, np.sort(X["x"])[::-1])
