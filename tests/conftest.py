"""Fixtures for every test, and the collection of files that hold their own `RUN:` lines."""

import os
import signal
from pathlib import Path

import pytest

from tests.support.filecheck import run_file, run_lines

ROOT = Path(__file__).resolve().parent.parent
RUNNABLE_SUFFIXES = {".mlir", ".ll", ".s", ".nnl"}

collect_ignore = ["product/release"]
os.environ["ROWCAST_VERIFY_EACH"] = "1"


@pytest.fixture(scope="session")
def root():
    """The top of the checkout."""
    return ROOT


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session", autouse=True)
def hear_ctrl_c():
    """A run that a shell has put in the background starts with the signal ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def shared():
    """The folder of third-party models and data beside the checkout."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("the third-party models in ../shared are absent")
    return folder


@pytest.fixture(scope="session")
def assert_current(request):
    """Asserts that a committed file holds this text. Under `--update` it writes the text first."""

    def check(relative_path, text):
        path = ROOT / relative_path
        if request.config.getoption("--update"):
            path.write_text(text)
        assert path.read_text() == text, f"{relative_path} is stale; pytest --update rewrites it"

    return check


def pytest_addoption(parser):
    parser.addoption("--update", action="store_true", help="rewrite the generated files")


def pytest_collect_file(parent, file_path):
    if file_path.suffix in RUNNABLE_SUFFIXES and run_lines(file_path):
        return RunnableFile.from_parent(parent, path=file_path)
    return None


class RunnableFile(pytest.File):
    def collect(self):
        yield RunLines.from_parent(self, name="RUN")


class RunLines(pytest.Item):
    def runtest(self):
        run_file(self.path)

    def repr_failure(self, excinfo, style=None):
        if isinstance(excinfo.value, AssertionError):
            return str(excinfo.value)
        return super().repr_failure(excinfo, "short")

    def reportinfo(self):
        return self.path, 0, self.path.name
