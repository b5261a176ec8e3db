"""The pass runner and its dumps."""

import numpy as np
import pytest

from rowcast.dialects import build as b
from rowcast.dialects import read
from rowcast.dialects.evaluate import evaluate
from rowcast.dialects.verify import VerificationError
from rowcast.passes.cleanup import CSE, DCE
from rowcast.passes.dump_folder import MANIFEST
from rowcast.passes.dumps import load_dump, parse_dump
from rowcast.passes.manager import Pass, PassRunner
from rowcast.passes.provenance import Listing
from rowcast.support.errors import FormatError
from tests.graph.support import SETTINGS

INPUTS = {"x": np.ones((2, 300), np.float32)}


@pytest.fixture
def module():
    rng = np.random.default_rng(0)
    with b.Graph() as graph, b.layer('a "dense" layer'):
        x, memory = graph.input("x", (2, 300)), graph.state("memory", rng.random((2, 200), "f4"))
        b.exp(x)
        graph.output("y", b.where(rng.random((2, 200)) > 0.5, x @ rng.random((300, 200)), memory))
    return graph.module


def test_dumps_are_small_and_keep_their_weights(module, tmp_path):
    PassRunner(SETTINGS, tmp_path).record("stale", module)
    (tmp_path / "notes.txt").write_text("")
    runner = PassRunner(SETTINGS, tmp_path)
    runner.run(module, [CSE, DCE])
    runner.record_listing(Listing("llvm", ".ll", ""))
    names = sorted(path.name for path in tmp_path.iterdir())
    assert names == [MANIFEST, "00-cse.mlir", "01-dce.mlir", "02-llvm.ll", "notes.txt", "weights"]
    assert (tmp_path / "01-dce.mlir").stat().st_size < 2000
    again = load_dump(tmp_path / "01-dce.mlir")
    np.testing.assert_array_equal(evaluate(again, INPUTS)["y"], evaluate(module, INPUTS)["y"])
    assert 'a "dense" layer' in map(read.layer_of, read.walk(again))


def test_a_dump_without_its_weights_opens_only_with_stand_ins(module, tmp_path):
    PassRunner(SETTINGS, tmp_path / "dumps").record("import", module)
    moved = (tmp_path / "dumps/00-import.mlir").rename(tmp_path / "alone.mlir")
    notes = []
    again = parse_dump(moved.read_text(), moved, notes.append)
    assert evaluate(again, INPUTS)["y"].shape == (2, 200)
    assert "3 large constant(s)" in notes[0]
    with pytest.raises(FormatError, match="3 large constant"):
        load_dump(moved)


def test_only_changes_are_printed(module, capsys):
    runner = PassRunner(SETTINGS, print_after_change=True)
    runner.record("import", module)
    runner.run(module, [CSE, DCE])
    printed = capsys.readouterr().err
    assert "After import" in printed and "After dce" in printed and "After cse" not in printed
    assert "dce" in runner.timing_report()


def test_the_pass_that_breaks_the_ir_is_named(module):
    def spoil(module, _):
        product = next(op for op in read.walk(module) if op.name == "dsp.dot_general")
        product.operands[1] = product.operands[0]

    with pytest.raises(VerificationError, match=r"after spoil: dsp\.dot_general"):
        PassRunner(SETTINGS).run(module, [CSE, Pass("spoil", "", spoil)])
