"""A full disk, too little memory, Ctrl-C, and two commands at once lose nothing."""

import errno
import os
import re
import shlex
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


# Presses Ctrl-C in the Python code that one of MLIR's extension modules runs as it starts.
_PRESS_WHILE_LOADING = """
import signal, sys, rowcast
signal.signal(signal.SIGINT, signal.default_int_handler)
calls = 0

def watch(frame, event, _):
    global calls
    if event == "call" and frame.f_back.f_code.co_name == "_call_with_frames_removed":
        loader = frame.f_back.f_back.f_locals.get("self")
        calls += getattr(loader, "name", "") == "mlir._mlir_libs._mlir"
        if calls == int(sys.argv[1]):
            sys.setprofile(None)
            signal.raise_signal(signal.SIGINT)
            print("put off")

sys.setprofile(watch)
try:
    rowcast.compile("model.onnx")
except KeyboardInterrupt:
    print("interrupted")
"""


@pytest.mark.parametrize("call", [1, 20])
def test_ctrl_c_while_an_extension_module_starts(call):
    command = [sys.executable, "-c", _PRESS_WHILE_LOADING, str(call)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout, done.stderr) == (0, "put off\ninterrupted\n", "")


def limited(limit, command):
    script = f"ulimit {limit}; exec {shlex.quote(sys.executable)} -m rowcast {command}"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(["bash", "-c", script], text=True, **pipes)


@pytest.mark.parametrize("limit", ["-v 60000", "-v 200000", "-v 400000", "-d 50000"])
def test_too_little_memory(limit):
    before, process = contents(), limited(limit, "compile model.onnx -o out")
    _, stderr = process.communicate(timeout=120)
    assert process.returncode == 2
    assert re.fullmatch(f"error: .*ulimit {limit}.*memory.*\n", stderr)
    assert contents() == before


def test_an_ample_limit_changes_nothing():
    for command in ("targets", "--version", "targets absent"):
        process = limited("-v 8000000", command)
        streams = process.communicate(timeout=120)
        assert (process.returncode, *streams) == run_rowcast(*command.split())


def test_ctrl_c_reaches_a_command_under_a_limit():
    os.mkfifo("pipe")
    process = limited("-v 8000000", "as pipe -o out")
    with Path("pipe").open("w"):  # This returns once the command reads.
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=120) == ("", "interrupted\n")
    assert process.returncode == 130


def test_processes_write_one_file_at_once():
    names = ("mlp", "lenet5", "lstm")
    command = [sys.executable, "-m", "rowcast", "example", "-o", "out"]
    before = set(contents())
    for process in [subprocess.Popen([*command, name]) for name in names]:
        assert process.wait(200) == 0
    assert set(contents()) == before
    assert Path("out").read_bytes() in [NNL_EXAMPLES[name].read_bytes() for name in names]
