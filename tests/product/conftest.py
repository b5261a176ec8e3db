import numpy as np
import pytest

import rowcast
from rowcast.models.catalogue import save_example
from tests.support.cli import succeed
from tests.support.onnx_models import node, normal, save_model

AWKWARD_NAMES = ("</script><script>document.title='run'</script>", "=1+1", "bell\a\x1b[2J")


@pytest.fixture(scope="session")
def dense_model(tmp_path_factory):
    """x[8, 32] to y[8, 128]."""
    return save_example("dense", tmp_path_factory.mktemp("dense"))


@pytest.fixture(scope="session")
def dense_object(dense_model):
    path = dense_model.with_suffix(".o")
    rowcast.compile(dense_model).save(path)
    return path


@pytest.fixture(scope="session")
def tiny_files(tmp_path_factory):
    """A folder with one tiny product in every form, and an input for it."""
    folder, x = tmp_path_factory.mktemp("tiny"), normal(1, 4)
    model = save_model(folder, [node("MatMul", "x w", "y")], {"x": x}, {"w": normal(4, 3)})
    for form, suffix in {"obj": "o", "dsp": "mlir", "asm": "s"}.items():
        succeed("compile", model, "--emit", form, "-o", folder / f"tiny.{suffix}")
    (folder / "tiny.ll").write_text("define void @main() {\n  ret void\n}\n")
    (folder / "tiny.nnl").write_text("x y = portblock();\nf = Linear(4, 3);\nx -> f -> y\n")
    np.savez(folder / "data.npz", x=x, y=[2])
    np.save(folder / "x.npy", x)
    return folder


@pytest.fixture(scope="session")
def awkward_names():
    return AWKWARD_NAMES


@pytest.fixture(scope="session")
def awkward_model(tmp_path_factory):
    """Three products of 4 rows, named to upset a page, a spreadsheet and a terminal."""
    widths, nodes, weights = (32, 128, 64, 16), [], {}
    for i, name in enumerate(AWKWARD_NAMES):
        weights[f"w{i}"] = normal(*widths[i : i + 2], scale=0.1)
        nodes.append(node("MatMul", f"x{i} w{i}", f"p{i}", name=name))
        nodes.append(node("Relu", f"p{i}", f"x{i + 1}"))
    inputs = {"x0": np.zeros((4, 32), np.float32)}
    return save_model(tmp_path_factory.mktemp("awkward"), nodes, inputs, weights)
