"""`rowcast compile DUMP` goes on from each stage."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import rowcast
from rowcast.passes.dump_folder import stage_files
from tests.chips.support import need_emulator
from tests.support.cli import run_rowcast
from tests.support.onnx_models import assert_close, node, normal, oracle, save_model

INPUTS = {"x": normal(3, 20)}
ON_CHIPS = [{"target": "cortex-m55"}, {"target": "hexagon"}]


@pytest.fixture
def model(tmp_path):
    nodes = [node("MatMul", "x w", "p"), node("Add", "p seven", "y")]
    return save_model(tmp_path, nodes, INPUTS, {"w": normal(20, 30), "seven": np.float32(7)})


def dumps_of(model, **options):
    """The program, and the dumps from which it can be made."""
    program = rowcast.compile(model, dump_ir="dumps", **options)
    return program, stage_files(Path("dumps"))


def dump_after(name):
    (found,) = Path("dumps").glob(f"[0-9][0-9]-{name}.*")
    return found


@pytest.mark.parametrize(
    "options",
    [{}, {"target": "dsp1024", "opt_level": 1}, {"library": True}, {"target": "cpu"}, *ON_CHIPS],
    ids=str,
)
def test_every_dump_gives_the_same_program(model, options):
    if options in ON_CHIPS:
        need_emulator(options["target"])
    program, dumps = dumps_of(model, **options)
    first = program.run(INPUTS)
    assert_close(first.outputs, oracle(model, INPUTS))
    assert {".mlir", ".ll", ".s"} == {file.suffix for file in dumps} - {".mir"}
    for dump in dumps:
        again = rowcast.compile(dump, **options).run(INPUTS)
        np.testing.assert_array_equal(again.outputs["y"], first.outputs["y"], dump.name)
        assert again.cycles == first.cycles, dump.name


def test_watching_changes_nothing(model):
    assert dumps_of(model)[0].to_bytes() == rowcast.compile(model).to_bytes()


def test_a_lowered_dump_knows_its_machine(model):
    program, _ = dumps_of(model, target="dsp1024")
    assert rowcast.compile(dump_after("tile")).run(INPUTS).cycles == program.run(INPUTS).cycles
    with pytest.raises(rowcast.OptionError, match="lowered with target='dsp1024'"):
        rowcast.compile(dump_after("tile"), target="cpu")


def test_an_edit_takes_effect(model):
    dumps_of(model)
    dump = dump_after("choose-lanes")
    dump.write_text(dump.read_text().replace("dense<7.000000e+00>", "dense<8.0>"))
    assert_close(rowcast.compile(dump).run(INPUTS).outputs, {"y": oracle(model, INPUTS)["y"] + 1})


def test_an_edit_of_machine_ir_is_refused(model):
    dumps_of(model)
    dump = dump_after("select")
    dump.write_text(dump.read_text().replace("ret", "ret\nret"))
    with pytest.raises(rowcast.RowcastError, match="only for reading"):
        rowcast.compile(dump)


def test_a_missing_weight_is_an_error(model):
    _, dumps = dumps_of(model)
    shutil.rmtree("dumps/weights")
    for dump in dumps:
        outcome = run_rowcast("compile", dump, "-o", "again.o")
        assert outcome.status == 2, dump.name
        assert "weights" in outcome.stderr
    assert not Path("again.o").exists()


@pytest.mark.sweep
def test_every_dump_of_a_real_model(shared):
    folder = shared / "models/first/mnist"
    inputs = dict(np.load(folder / "inputs.npz"))
    program, dumps = dumps_of(folder / "mnist.onnx")
    first = program.run(inputs)
    for dump in dumps:
        again = rowcast.compile(dump).run(inputs)
        np.testing.assert_equal((again.outputs, again.cycles), (first.outputs, first.cycles))
