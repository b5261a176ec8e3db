"""Damaged programs either import and differentiate, or raise a RowcastError."""

import random
import re
from pathlib import Path

import pytest

from rowcast.frontends import ImportRequest
from rowcast.frontends.nnl.importer import LIBRARY, read_network
from rowcast.support.errors import RowcastError
from tests.nnl import test_backward, test_errors, test_language
from tests.nnl.support import around, gradient_module, imported, saved

TOKEN = re.compile(r"\w+\.?\w*:?|<->|->|[<>=!]=|&&|\|\||\S")
WORDS = """0 1 2 3 7 0.5 1e9 1e39 1e999 t Cycle In Out Weight DeltaIn DeltaOut DeltaWeight v share
    kernel if else once: forward: backward: Max Sum Avg Uniform portblock streamblock passblock
    -> ^ <t-1> <t+1> <2> [0] [1] ( ) { } ; , - ! * / % < && é \0""".split()  # noqa: SIM905
STANDARD = {
    "Pad": "Pad(2, 3, 3, 1)",
    "StridedConv": "StridedConv(2, 5, 5, 2, 3, 2)",
    "AvgPool": "AvgPool(2, 4, 4, 2)",
    "LRN": "LRN(3, 2, 2, 1, 2, 0.1, 0.75)",
    "LSTM": "LSTM(2, 3)",
    "LSTMCell": "LSTMCell(3)",
    "Softmax": "Softmax()",
}


def programs():
    library = LIBRARY.read_text()
    for name, call in STANDARD.items():
        block = re.search(rf"block {name}\(.*?\n}}", library, re.DOTALL)[0]
        ports = "x = streamblock(3) y = streamblock()" if "()" in call else "x y = streamblock()"
        yield around(f"Cycle = 3 {block}", call, ports)
    yield re.sub("#.*", "", test_language.RECURRENT)
    yield re.sub("#.*", "", (Path(__file__).parents[2] / "models/digits.nnl").read_text())
    yield from (test_errors.formula(f"Out = {text}") for text in test_language.FORMULAS)
    for body in (
        "once: v = 1 Weight = Uniform(0, 1) forward: v = v * Out Out = v backward: DeltaOut = Out",
        "forward: kernel { m = Max(In) if (In > m - 1) Out = In * Weight else Out = 1 }",
        "forward: s = In * In kernel Out = Avg(s - Weight) backward: kernel DeltaIn = DeltaOut",
    ):
        yield from [around("Cycle = 2 " + test_backward.DENSE % body, "F()")] * 4
    yield from (text.replace("@", "") for text, _ in test_errors.FAULTS[::4])


PROGRAMS = list(programs())


def damaged(seed):
    rng = random.Random(seed)
    tokens = TOKEN.findall(rng.choice(PROGRAMS))
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        at, other = rng.randrange(len(tokens)), rng.randrange(len(tokens))
        alike = [word for word in tokens + WORDS if kind(word) == kind(tokens[at])]
        match rng.randrange(8):
            case 0:
                tokens[at : at + rng.randint(1, 4)] = [""]
            case 1:
                tokens.insert(at, rng.choice(WORDS))
            case 2:
                tokens[at:at] = tokens[other : other + rng.randint(1, 8)]
            case _:
                tokens[at] = rng.choice(alike)
    return " ".join(tokens)


def kind(token):
    """Tokens of one kind can often stand for one another, which gets past the parser."""
    return "value" if re.fullmatch(r"[\w.]+", token) else "sign" if token in "+-*/%<>" else token


def differentiated(text):
    with saved(text) as path:
        network = read_network(path, ImportRequest())
    shapes = {node.name: (2, *network.host_shape(node)) for node in network.inputs}
    shapes |= {node.name: network.host_shape(node) for node in network.parameters}
    gradient_module(network, shapes, {node.name: 1.0 for node in network.outputs}, batch=2)


def survives(seed):
    try:
        imported(damaged(seed))
        differentiated(damaged(seed))
    except RowcastError:
        return False
    except Exception as error:
        error.add_note(f"seed {seed}: {damaged(seed)}")
        raise
    return True


def test_damaged_programs():
    assert 10 < sum(map(survives, range(200))) < 190


@pytest.mark.sweep
@pytest.mark.parametrize("block", range(20))
def test_many_damaged_programs(block):
    assert any([survives(seed) for seed in range(1000 * block, 1000 * (block + 1))])  # noqa: C419
