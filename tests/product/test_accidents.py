"""A full disk, Ctrl-C, and two commands at once lose nothing."""

import errno
import shutil
import signal
import subprocess
import sys
import time
import weakref
from pathlib import Path

import pytest
from mlir import ir

from rowcast.dialects.context import new_context
from rowcast.models.catalogue import NNL_EXAMPLES
from tests.support.cli import run_rowcast

WRITERS = [
    "compile model.onnx -o out",
    "compile model.onnx --emit dsp -o out",
    "compile model.onnx --target cpu -o tiny.o --header out",
    "compile model.onnx --dump-ir . -o out",
    "run tiny.o --random --outputs out",
    "profile tiny.o --html out",
    "profile tiny.o --trace out",
    "calibrate model.onnx --calibration x.npy -o out",
    "train tiny.nnl --data data.npz --epochs 1 --target cpu -o out",
    "opt tiny.mlir -o out",
    "llc tiny.ll -o out",
    "as tiny.s -o out",
    "objdump tiny.o -o out",
    "example mlp -o out",
]


@pytest.fixture(autouse=True)
def _files(_in_an_empty_folder, tiny_files):
    shutil.copytree(tiny_files, ".", dirs_exist_ok=True)
    Path("out").write_text("an earlier result")


def contents():
    return {path: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize("command", WRITERS)
@pytest.mark.parametrize(
    ("trouble", "status", "message"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), 2, "No space left"),
        (KeyboardInterrupt(), 130, "interrupted"),
    ],
    ids=["full-disk", "ctrl-c"],
)
def test_a_write_that_is_cut_short(monkeypatch, command, trouble, status, message):
    def fail(_descriptor):
        raise trouble

    before = contents()
    monkeypatch.setattr("os.fsync", fail)
    outcome = run_rowcast(*command.split())
    assert outcome.status == status
    assert message in outcome.stderr
    assert contents() == before


def press_ctrl_c(*_):
    signal.raise_signal(signal.SIGINT)


def press_in_a_callback_of_mlir():
    ir.Module.parse("module {}", new_context()).operation.walk(press_ctrl_c)


def press_in_a_finaliser():
    weakref.finalize(set(), press_ctrl_c)
    for _ in range(1000):
        time.sleep(0.01)
    print("the work went on")


@pytest.mark.parametrize("press", [press_ctrl_c, press_in_a_callback_of_mlir, press_in_a_finaliser])
def test_ctrl_c_wherever_it_lands(monkeypatch, press):
    monkeypatch.setattr("rowcast.commands.targets.run", lambda _: press())
    assert run_rowcast("targets") == (130, "", "interrupted\n")


def test_processes_write_one_file_at_once():
    names = ("mlp", "lenet5", "lstm")
    command = [sys.executable, "-m", "rowcast", "example", "-o", "out"]
    before = set(contents())
    for process in [subprocess.Popen([*command, name]) for name in names]:
        assert process.wait(200) == 0
    assert set(contents()) == before
    assert Path("out").read_bytes() in [NNL_EXAMPLES[name].read_bytes() for name in names]
