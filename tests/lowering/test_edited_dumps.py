"""A dump of the lowering that a user has edited is either lowered further or refused."""

import contextlib
import random
import re
from itertools import dropwhile

import numpy as np
import pytest

from rowcast.dialects import build as b
from rowcast.dialects.verify import VerificationError
from rowcast.driver.stages import settings_of
from rowcast.options import Options
from rowcast.passes.dumps import module_text, parse_dump
from rowcast.passes.manager import PassRunner
from rowcast.support.errors import FormatError, RowcastError
from rowcast.targets.base import target_of

TARGET = target_of(Options())
SETTINGS = settings_of(TARGET)
NUMBERS = ["0", "1", "2", "3", "-1", "7", "64", "100000", "4000000000"]


def from_kernels_on(target):
    return list(dropwhile(lambda each: each.name != "form-kernels", target.passes()))


@pytest.fixture(scope="module")
def dumps():
    """The text after each pass but the last."""
    with b.Graph() as graph, b.layer("dense"):
        weights = b.constant(np.arange(32, dtype=np.float32).reshape(4, 8))
        graph.output("y", b.maximum(graph.input("x", (3, 4), np.float32) @ weights, 0.0))
    texts = []
    runner = PassRunner(SETTINGS, observer=lambda _, module: texts.append(module_text(module)))
    runner.run(graph.module, from_kernels_on(TARGET)[:-1])
    return texts


def lower(text, after, folder, target=TARGET):
    settings = settings_of(target)
    module = parse_dump(text, folder / "dump.mlir", settings.note, foreign=False)
    PassRunner(settings).run(module, from_kernels_on(target)[after + 1 :])


def edited(text, rng):
    """Changes a number, a word or a value's name, or takes out a line."""
    pattern = rng.choice([r"(?<![\w%.])-?\d+\b"] * 5 + [r'(?<=")[\w.]+(?=")', r"%\w+", r".*\n"])
    found = list(re.finditer(pattern, text))
    match = rng.choice(found)
    others = NUMBERS if match[0].lstrip("-").isdigit() else ["", *(each[0] for each in found)]
    return text[: match.start()] + rng.choice(others) + text[match.end() :]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("extents = array<i64: 3, 8, 4>", "extents = array<i64: 4, 8, 4>", "index 3 along axis 0"),
        ("extents = array<i64: 3, 8, 4>", "extents = array<i64: 24, 4>", "each of 2 loops"),
        ("extents = array<i64: 3, 8, 4>", "extents = array<i64: 0, 8, 4>", "1 trip or more"),
        ("-> (d0, d2)>", "-> (d0, d2 + 1)>", "give an offset to the view"),
        ("-> (d0, d2)>", "-> (d0, d2 floordiv 2)>", "only a packed operand"),
        ('kind = "add"', 'kind = "subtract"', "no kind of accumulation"),
        ("dspk.role", "dspk.part", "@main is not in the form"),
    ],
)
def test_a_broken_rule_is_named(dumps, tmp_path, old, new, message):
    with pytest.raises((FormatError, VerificationError), match=message):
        lower(dumps[0].replace(old, new), 0, tmp_path)


def test_lanes_chosen_for_a_wider_machine_are_refused(dumps, tmp_path):
    wide = re.sub(r"lanes = array<i64: .*?>", "lanes = array<i64: 8, 8, 1>", dumps[2])
    wide = re.sub(r"lane_order = array<i64: .*?>", "lane_order = array<i64: 0, 1>", wide)
    with pytest.raises(FormatError, match="64 lanes of only 32"):
        lower(wide, 2, tmp_path, target_of(Options(target="dsp1024")))


@pytest.mark.parametrize("count", [60, pytest.param(5000, marks=pytest.mark.sweep)])
def test_random_edits(dumps, tmp_path, count):
    lowered = 0
    for seed in range(count):
        rng = random.Random(seed)
        after = rng.randrange(len(dumps))
        with contextlib.suppress(RowcastError, VerificationError):
            lower(edited(dumps[after], rng), after, tmp_path)
            lowered += 1
    assert 0 < lowered < count
