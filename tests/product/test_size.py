"""Long, wide and large models compile, in memory that grows as they do."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rowcast
from rowcast.passes.memory.arena import Arena
from tests.hosts.support import need_opencl
from tests.support.onnx_models import check_model, node, normal, save_model

_PEAK = """
import sys, rowcast
rowcast.compile("model.onnx")
assert "mlir.dialects.llvm" not in sys.modules, "compiling it would hide the growth"
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def test_a_long_chain_of_concatenations():
    nodes = []
    for at in range(350):
        nodes += [
            node("ReduceMax", f"c{at}", f"m{at}", axes=[0]),
            node("Add", f"m{at} step", f"t{at}"),
            node("Concat", f"c{at} t{at}", f"c{at + 1}", axis=0),
        ]
    inputs = {"c0": normal(1, 8)}
    check_model(save_model(Path(), nodes, inputs, {"step": normal(8)}), inputs, target="cpu")


def peak_with_lookups(count):
    nodes = [node("Gather", f"table i{at}", f"e{at}") for at in range(count)]
    nodes.append(node("Concat", [f"e{at}" for at in range(count)], "y", axis=1))
    inputs = {f"i{at}": np.int64([0]) for at in range(count)}
    save_model(Path(), nodes, inputs, {"table": normal(50, 8)})
    return int(subprocess.check_output([sys.executable, "-c", _PEAK], timeout=300))


def test_memory_is_linear_in_lookups():
    base, small, large = map(peak_with_lookups, (2, 100, 300))
    assert large - base < 4 * (small - base)


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_buffers_past_2_gib(monkeypatch, target):
    """The pages below them are never touched, so they take no memory."""
    if target == "opencl":
        need_opencl()
    monkeypatch.setattr(
        Arena, "put", lambda arena, buffer, at, put=Arena.put: put(arena, buffer, at | 1 << 31)
    )
    monkeypatch.setattr(Arena, "gaps", lambda arena, _, limit, __: [range(arena.high_water, limit)])
    inputs = {"x": normal(9, 9)}
    nodes = [
        node("MatMul", "x x", "p"),
        node("Less", "p x", "less"),
        node("Transpose", "less", "mirrored"),
        node("Xor", "less mirrored", "odd"),
        node("Where", "odd p x", "y"),
    ]
    check_model(save_model(Path(), nodes, inputs), inputs, target=target, dump_ir="ir")
    planned = next(Path().glob("ir/*-plan-workspace.mlir")).read_text()
    assert re.search(r"address = 2147\d{6}\b.*memref<\d+xi1>", planned)


def test_a_buffer_past_the_limit_names_its_layer(monkeypatch):
    monkeypatch.setattr("rowcast.passes.memory.workspace.MAX_BUFFER_BYTES", 1000)
    model = save_model(Path(), [node("Neg", "x", "y", name="flip")], {"x": normal(300)})
    with pytest.raises(rowcast.LimitError, match="'flip' needs a buffer of 1,200 bytes"):
        rowcast.compile(model, target="cpu")
