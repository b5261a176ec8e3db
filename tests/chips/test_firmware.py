"""What a firmware engineer does with an object: link it, size it, and profile it."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rowcast
from rowcast.intrinsics.native_object import NativeFile
from rowcast.models.catalogue import save_example
from rowcast.targets.firmware.emulator import TIME_LIMIT
from tests.chips.support import need_emulator, on_each_chip
from tests.hosts.support import need_tools, small_network
from tests.support.cli import run_rowcast
from tests.support.onnx_models import check_model, node, normal, oracle, save_model
from tests.tflite.flatbuffer import Operator, Tensor, result, write_model

BOARD = Path(rowcast.__file__).parent / "targets/cortex_m"
QEMU = "qemu-system-arm -M mps3-an547 -nographic -nic none -semihosting -kernel main"
# It paints the stack, and exits with the depth that one call has touched, in units of 8 bytes.
MAIN = """
#include "model.h"
static float x[MODEL_IN_X_ELEMENTS + 1], y[MODEL_OUT_Y_ELEMENTS];
static _Alignas(MODEL_ALIGNMENT) char workspace[MODEL_WORKSPACE_BYTES];

int main(void) {
    volatile unsigned *top;
    int depth = 500;
    __asm__ volatile("mov %0, sp" : "=r"(top));
    if (model_run((float *)((char *)x + 1), y, workspace) != -2) return 255;
    for (int at = 1; at <= depth; at++) top[-at] = 0xC0FFEE;
    if (model_run(x, y, workspace)) return 255;
    while (top[-depth] == 0xC0FFEE) depth--;
    return (depth + 1) / 2;
}
"""


@on_each_chip
def test_compiling_needs_no_tool_and_the_object_no_library(tmp_path, monkeypatch, chip):
    monkeypatch.setenv("PATH", "")
    path, inputs = small_network(tmp_path)
    program = rowcast.compile(path, target=chip)
    needed = NativeFile(program.to_bytes()).undefined_symbols()
    assert [name for name in needed if not re.search("mem(cpy|set|clr)", name)] == []
    with pytest.raises(rowcast.RowcastError, match=r"apt-get install gcc .*qemu"):
        program.run(inputs)


def test_clang_links_it_and_the_stack_is_as_stated(tmp_path):
    need_tools("clang-22", "ld.lld-22", "qemu-system-arm")
    path, _ = small_network(tmp_path)
    printed = run_rowcast("compile", path, "--target=cortex-m55", "-omodel.o", "--header=model.h")[
        1
    ]
    Path("main.c").write_text(MAIN + "void __aeabi_memcpy(void) {}")
    flags = "--target=arm-none-eabihf -mcpu=cortex-m55 -O1 -ffreestanding -nostdlib -fuse-ld=lld"
    layout = ["-Wl,--defsym=ram=0x21000000,--defsym=ram_bytes=4M", f"-T{BOARD}/board.ld"]
    sources = [BOARD / "start_up.c", "main.c", "model.o"]
    subprocess.run(["clang-22", *flags.split(), *layout, *sources, "-omain"], check=True)
    used = 8 * subprocess.run(QEMU.split(), input=b"", timeout=60).returncode
    stated = int(re.search(r"MODEL_STACK_BYTES (\d+)", Path("model.h").read_text())[1])
    assert stated - 128 <= used <= stated + 4 and f"stack {stated:,} bytes" in printed


def test_the_header_gives_the_scales_of_quantised_ports(tmp_path):
    x = Tensor(np.zeros((1, 8), np.int8), 0.25, -3)
    write_model(tmp_path / "m.tflite", Operator("RELU", [x], [result((1, 8), np.int8, 0.125, 7)]))
    rowcast.compile(tmp_path / "m.tflite", target="cortex-m4").save("m.o")
    header = rowcast.load("m.o").header()
    assert [float(scale) for scale in re.findall(r"_SCALE (.*)f", header)] == [0.25, 0.125]
    assert re.findall(r"_ZERO_POINT \((.*)\)", header) == ["-3", "7"]


@pytest.mark.parametrize("target", ["cortex-m55", "dsp2048"])
def test_a_bound_on_memory_names_the_least_that_would_do(tmp_path, target):
    flags = "compile", save_example("dense", tmp_path), "--target", target, "-o", "m.o", "--memory"
    status, _, said = run_rowcast(*flags, "1K")
    assert status == 2 and not Path("m.o").exists()
    number, unit = re.search(r"would do is --memory (\d+)(K?)", said).groups()
    assert run_rowcast(*flags, f"{int(number) - 1}{unit}")[0] == 2
    printed = run_rowcast(*flags, number + unit)[1]
    used = int(re.search(r"RAM ([\d,]+)", printed)[1].replace(",", ""))
    assert used <= int(number) * (1024 if unit else 1)


def test_under_a_bound_a_wide_activation_is_never_whole(tmp_path):
    need_emulator("cortex-m55")
    nodes = [node("Conv", "x a", "wide"), node("Conv", "wide b", "deep", group=48, pads=[1] * 4)]
    nodes += [node("Relu", "deep", "active"), node("Conv", "active c", "y")]
    weights = {"a": normal(48, 2, 1, 1), "b": normal(48, 1, 3, 3), "c": normal(2, 48, 1, 1)}
    inputs = {"x": normal(1, 2, 30, 12)}
    path = save_model(tmp_path, nodes, inputs, weights)
    check_model(path, inputs, target="cortex-m55", memory=30 * 12 * 48 * 4 // 2)


@on_each_chip
def test_a_profile_counts_layers_that_share_a_kernel_apart(tmp_path, chip):
    need_emulator(chip)
    path = save_example("speech", tmp_path)
    profile = json.loads(run_rowcast("profile", path, "--target", chip, "--json")[1])
    layers = {layer["name"]: layer["instructions"] for layer in profile["layers"]}
    assert layers["depthwise1"] == pytest.approx(layers["depthwise2"], 0.05)
    assert 3 * layers["depthwise1"] < layers["pointwise1"] < sum(layers.values())
    assert sum(layers.values()) == profile["instructions"]
    if chip != "hexagon":
        hottest = profile["loops"][0]
        assert 0.5 < hottest["estimated_cycles"] / hottest["instructions"] < 3


def test_an_emulator_has_a_time_limit(tmp_path, monkeypatch):
    need_emulator("cortex-m4")
    path, inputs = small_network(tmp_path)
    program = rowcast.compile(path, target="cortex-m4")
    program.run(inputs)
    monkeypatch.setenv(TIME_LIMIT, "0")
    with pytest.raises(rowcast.LimitError, match=TIME_LIMIT):
        program.run(inputs)


def test_the_wake_word_example(root):
    need_tools("cmake", "arm-none-eabi-gcc", "qemu-system-arm")
    frames = normal(120, 1, 40) * 3
    frames.tofile("fed")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for arguments in ([root / "examples/wake_word"], ["--build", ".", "--target", "emulate"]):
        subprocess.run(["cmake", *arguments], env=environment, input=b"", check=True, timeout=300)
    history, run, expected = np.zeros((15, 32), np.float32), 0, ""
    for frame in frames:
        score, history = oracle("wake-word.onnx", {"frame": frame, "history": history}).values()
        run = run + 1 if score > 0.5 else 0
        expected += "W" if run == 3 else "."
    assert "W" in expected and Path("made").read_text() == expected
