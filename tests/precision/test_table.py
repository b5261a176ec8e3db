"""A damaged calibration table either serves, or ends in a RowcastError."""

import random
import re
import warnings

import numpy as np
import pytest

from rowcast.dialects import build as b
from rowcast.dialects.cursor import copy_of
from rowcast.dialects.evaluate import evaluate
from rowcast.passes.precision import PrecisionPlan, settle
from rowcast.passes.precision.calibrate import Sample, calibrate
from rowcast.passes.precision.choose import narrow_products
from rowcast.passes.precision.table import format_table, parse_table
from rowcast.support.errors import RowcastError
from rowcast.support.precisions import Precision
from tests.graph.support import normal
from tests.precision.support import dense

INPUTS = {"x": normal(4, 3)}
TOKEN = re.compile(r'"[^"]*"|-?[\d.e-]+|\S')
NUMBERS = ["0", "-0.0", "1", "-1", "1e-45", "1e30", "-3e38", "3.4e38", "1e999", "9" * 400, "NaN"]
OTHERS = ["null", "true", "[]", "{}", "[[1]]", '"1"', '"\\ud800"', "[" * 2000, ",", "\0", ""]


@pytest.fixture(scope="module")
def calibrated():
    with b.Graph() as graph:
        hidden = dense("first", graph.input("x", (4, 3)), normal(3, 2))
        graph.output("y", dense("second", hidden, hidden.T))
    return graph.module, format_table(calibrate(graph.module, [Sample(INPUTS)]))


def damaged(text, seed):
    rng = random.Random(seed)
    tokens = TOKEN.findall(text)
    for _ in range(rng.randint(1, 3)):
        numbers = [at for at, token in enumerate(tokens) if token in NUMBERS or "." in token]
        if rng.random() < 0.7:
            tokens[rng.choice(numbers)] = rng.choice(NUMBERS)
        else:
            tokens[rng.randrange(len(tokens))] = rng.choice(OTHERS + tokens)
    return " ".join(tokens)


def serves(module, text):
    """A table that is taken gives no warning, and no NaN."""
    trial = copy_of(module)
    try:
        with warnings.catch_warnings(action="error"):
            plan = PrecisionPlan(Precision.INT8, table=parse_table(text, "table"))
            narrow_products(trial, *settle(trial, plan, print), weights_only=False)
    except RowcastError:
        return False
    assert not np.isnan(evaluate(trial, INPUTS)["y"]).any(), text
    return True


def test_damaged_tables(calibrated):
    module, text = calibrated
    assert 20 < sum(serves(module, damaged(text, seed)) for seed in range(200)) < 180


@pytest.mark.sweep
def test_many_damaged_tables(calibrated):
    module, text = calibrated
    assert sum(serves(module, damaged(text, seed)) for seed in range(200, 3000)) > 280
