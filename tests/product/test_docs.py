"""The manual tells the truth.

In a `console` block every command is run, page by page in an empty folder, and must print what
the page shows. In an `sh` block every `rowcast` command must parse. Links must lead somewhere.
"""

import inspect
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import pytest

import rowcast
from rowcast.cli import command_parser
from rowcast.commands.grid import MAX_POINTS
from rowcast.dialects import build
from rowcast.dialects.build.builder import MAX_OPS
from rowcast.driver import system_file
from rowcast.driver.stages import settings_of
from rowcast.dsp_sim.simulator import MAX_CYCLES
from rowcast.frontends import limits
from rowcast.frontends.onnx.support import OPERATORS
from rowcast.intrinsics.machine import DRAM_BYTES, PROGRAM_BUNDLES
from rowcast.intrinsics.object_file import MAX_OBJECT_BYTES
from rowcast.options import Options
from rowcast.passes.manager import PassRunner
from rowcast.passes.memory.workspace import MAX_BUFFER_BYTES
from rowcast.runtime.audio import MAX_HELD_SAMPLES
from rowcast.runtime.tensor_files import MAX_TENSOR_FILE_BYTES
from rowcast.support.files import read_text
from rowcast.targets.base import target_of
from tests.support.cli import run_rowcast
from tests.support.filecheck import filecheck
from tests.support.onnx_models import assert_close, make_model, node, normal

ROOT = Path(__file__).resolve().parents[2]
PAGES = ["README.md", *sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("docs/**/*.md"))]


def blocks(language):
    return re.compile(f"(?<=^```{language}\n).*?(?=^```$)", re.MULTILINE | re.DOTALL)


def pages_with(language):
    return [page for page in PAGES if blocks(language).search((ROOT / page).read_text())]


def output_of(command, may_fail):
    """What a command prints. Plain `rowcast` commands run in this process, to save time."""
    if command.startswith("rowcast ") and not re.search(r"[|<>$*]", command):
        status, stdout, stderr = run_rowcast(*shlex.split(command, comments=True)[1:])
    else:
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        environment = os.environ | {"PATH": path, "CHECKOUT": str(ROOT), "LC_ALL": "C.UTF-8"}
        done = subprocess.run(
            ["bash", "-c", command], env=environment, capture_output=True, text=True, timeout=300
        )
        status, stdout, stderr = done.returncode, done.stdout, done.stderr
    assert status == 0 or (may_fail and "error: " in stderr), f"{command}\n{stderr}"
    return stderr + stdout


def replay(block):
    commands = re.findall(r"^\$ ((?:.*\\\n)*.*)", block[0], re.MULTILINE)
    may_fail = "\nerror: " in block[0]
    outputs = (output_of(command.replace("\\\n", " "), may_fail) for command in commands)
    return "".join(f"$ {c}\n{output}" for c, output in zip(commands, outputs, strict=True))


@pytest.mark.parametrize("page", pages_with("console"))
def test_shown_output_is_current(page, assert_current):
    assert_current(page, blocks("console").sub(replay, (ROOT / page).read_text()))


@pytest.mark.parametrize("page", pages_with("sh"))
def test_shown_commands_parse(page):
    script = "".join(blocks("sh").findall((ROOT / page).read_text())).replace("\\\n", " ")
    for line in re.findall(r"^(?:\S*/)?rowcast ([^|>\n]*)", script, re.MULTILINE):
        name, *arguments = shlex.split(line, comments=True)
        assert command_parser(name).parse_args(arguments).run


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    prose = re.sub(r"```.*?```|`.*?`", "", (ROOT / page).read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not ((ROOT / page).parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page for page in PAGES[1:] if f"]({page})" not in readme] == []


def python_examples(page):
    """Runs a page's Python blocks, and returns the names that they define."""
    names = {}
    exec("".join(blocks("python").findall((ROOT / page).read_text())), names)
    return names


def test_the_api_example():
    run_rowcast("example", "speech")
    assert python_examples("docs/python.md")["result"].outputs["words"].sum() == pytest.approx(1)


def test_the_examples_of_extending(tmp_path):
    x = normal(2, 5)
    model = make_model([node("Identity", "x", "y")], {"x": x})
    model.graph.node[0].CopyFrom(node("Snake", "x", "y", domain="com.example", alpha=0.5))
    model.opset_import.add(domain="com.example", version=1)
    onnx.save(model, "snake.onnx")
    with mock.patch.dict(OPERATORS._own):
        names = python_examples("docs/extending.md")
        outputs = rowcast.compile("snake.onnx").run({"x": x}).outputs
    assert_close(outputs, {"y": x + 2 * np.sin(x / 2) ** 2})
    names["test_elu"](tmp_path)

    with build.Graph() as graph:
        graph.output("y", abs(-graph.input("x", x.shape, x.dtype)))
    PassRunner(settings_of(target_of(Options()))).run(graph.module, [names["DROP_SIGNS"]])
    filecheck(graph.module, 'CHECK-NOT: negate\nCHECK: "dsp.abs"(%arg0)')


def test_the_stated_limits_are_the_real_ones():
    stated = re.findall(r"\| ([\d,]+) \|", (ROOT / "docs/limits.md").read_text())
    assert [int(figure.replace(",", "")) for figure in stated] == [
        limits.MAX_FILE_BYTES,
        limits.MAX_ELEMENTS,
        limits.MAX_RANK,
        limits.MAX_NODES,
        MAX_OPS,
        limits.MAX_NESTING,
        limits.MAX_UNROLLED_ITERATIONS,
        limits.MAX_TABLE,
        MAX_TENSOR_FILE_BYTES,
        MAX_OBJECT_BYTES,
        inspect.signature(read_text).parameters["max_bytes"].default,
        system_file.MAX_FILE_BYTES,
        MAX_HELD_SAMPLES,
        MAX_POINTS,
        PROGRAM_BUNDLES,
        DRAM_BYTES,
        MAX_CYCLES,
        MAX_BUFFER_BYTES,
    ]
