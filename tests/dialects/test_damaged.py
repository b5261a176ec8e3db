"""Damaged IR either goes through the tensor passes, or ends in a RowcastError."""

import random
import re
from pathlib import Path

import pytest

from rowcast.dialects import read
from rowcast.passes.autodiff import DIFFERENTIATE
from rowcast.passes.dumps import module_text, parse_dump
from rowcast.passes.graph import graph_passes
from rowcast.passes.kernels.builder import FORM_KERNELS
from rowcast.passes.manager import PassRunner
from rowcast.passes.math import EXPAND_MATH
from rowcast.passes.precision import PrecisionPlan, precision_pass
from rowcast.support.errors import RowcastError
from rowcast.support.precisions import Precision
from tests.graph.support import SETTINGS

TESTS = Path(__file__).parent.parent
FILES = [*sorted(TESTS.glob("graph/*.mlir")), TESTS / "autodiff/differentiate.mlir"]
STATEFUL = """
!v = tensor<2xi32>
func.func @main(%x: !v {dsp.name = "x", dsp.host_type = "int64"}, %ok: tensor<i1>,
    %s: !v {dsp.name = "s", dsp.initial = dense<1> : !v}) -> (!v, !v {dsp.updates = "s"}) {
  %bit = "dsp.to_scalar"(%ok) : (tensor<i1>) -> i1
  scf.if %bit {
    "dsp.check"(%ok) {message = "no"} : (tensor<i1>) -> ()
  }
  %0 = "dsp.gather"(%x, %s) {axis = 0} : (!v, !v) -> !v loc("pick")
  %1 = "dsp.scatter"(%0, %s, %x) {combine = "add"} : (!v, !v, !v) -> !v
  return %0, %1 : !v, !v
}
"""
TEXTS = [STATEFUL, *(re.sub("//.*", "", path.read_text()) for path in FILES)]
PASSES = [
    DIFFERENTIATE,
    *graph_passes(SETTINGS, precision_pass(PrecisionPlan(Precision.FP16))),
    EXPAND_MATH,
]

REPLACEMENTS = {
    r"(?<![\w%])\d+(?![\w.])": ["0", "1", "2", "-1", "7", "4294967296", "true", '"a"', "1 : i128"],
    r"\d+(?=x)": ["0", "1", "?", "*", "99999999999"],
    r"\b[fi](32|1)\b|(?<=x)[fi]32": ["f16", "f32", "f64", "i1", "i8", "i32", "ui32", "index"],
    r"\btensor\b": ["vector", "memref"],
    r"%[\w#]+": [],
    r'"dsp\.\w+"': ['"arith.addf"', '"dsp.divide"', '"dsp.reshape"', '"dsp.sign"', '"dspk.wait"'],
    r'(?<=[ (])"\w+"': ['""', '"s"', '"\\FF"', '"object"', "3", "unit", "dense<1> : tensor<3xi8>"],
    r"dsp\.\w+(?= =)": [],
    r"@[\w.]+": [],
    r".*\n": [""],
}
"""What may take the place of each kind of token, beside the others of its kind."""


def damaged(seed):
    """One token is replaced, either once or everywhere, which more often leaves valid IR."""
    rng = random.Random(seed)
    text = rng.choice(TEXTS)
    if "@main" not in text:
        text = re.sub(r"@\w+", "@main", text, count=1)
    kind = rng.choice([kind for kind in REPLACEMENTS if re.search(kind, text)])
    places = list(re.finditer(kind, text))
    old = rng.choice(places)
    new = rng.choice(REPLACEMENTS[kind] or [place[0] for place in places])
    if rng.random() < 0.5:
        return text[: old.start()] + new + text[old.end() :]
    return re.sub(kind, lambda place: new if place[0] == old[0] else place[0], text)


def survives(seed):
    text = damaged(seed)
    alone = [[*PASSES, FORM_KERNELS][seed // 2 % (len(PASSES) + 1)]]
    # A process for each would be slow. A string among elements is what MLIR aborts on.
    is_risky = bool(re.search(r'dense<[^>]*"', text))
    try:
        module = parse_dump(text, Path("damaged.mlir"), print, foreign=is_risky)
        PassRunner(SETTINGS).run(module, alone if seed % 2 else [*PASSES, FORM_KERNELS])
        module_text(module)
    except RowcastError:
        return False
    except Exception as error:
        error.add_note(f"seed {seed}: {text}")
        raise
    return True


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (STATEFUL.replace('"pick"', r'"\FF"'), "line 9: this string is not in UTF-8"),
        ("module {" * 20_000, "brackets nest more than"),
        (STATEFUL.replace("dense<1> : !v", 'dense<["a", 2]> : !v'), "aborts on it"),
    ],
    ids=["string", "nesting", "element"],
)
def test_text_that_would_end_the_process(text, message):
    with pytest.raises(RowcastError, match=message):
        parse_dump(text, Path("damaged.mlir"), print)


def test_escaped_utf8_is_text():
    text = STATEFUL.replace('"pick"', r'"r\C3\A9seau\\FF"')
    module = parse_dump(text, Path("named.mlir"), print)
    assert "réseau\\FF" in map(read.layer_of, read.walk(module))


def test_damaged_graphs():
    assert 10 < sum(map(survives, range(100))) < 90


@pytest.mark.sweep
@pytest.mark.parametrize("first", range(100, 5000, 700))
def test_many_damaged_graphs(first):
    assert sum(map(survives, range(first, first + 700))) > 70
