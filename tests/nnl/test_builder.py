"""The Python builder, and the printer that it stands on."""

import numpy as np
import pytest

from rowcast import nnl
from rowcast.frontends.nnl.importer import LIBRARY
from rowcast.frontends.nnl.parser import parse
from rowcast.frontends.nnl.printer import format_program
from rowcast.frontends.nnl.source import Source
from rowcast.support.errors import ModelError
from tests.nnl import test_fuzz
from tests.nnl.support import assert_close, normal, run
from tests.nnl.test_language import RECURRENT

In, Out, DeltaIn, DeltaOut, n, m, o, i, t = nnl.names("In Out DeltaIn DeltaOut n m o i t")
Exp, Max, portblock, streamblock = nnl.names("Exp Max portblock streamblock")


def tree(text):
    return parse(Source("text", text))


def test_the_builder_makes_the_tree_that_the_parser_makes():
    net = nnl.Network(cycle=10)
    dense = net.block("Dense", n, m).ports(In[n], Out[m])
    dense.connection(nnl.loop(o, 0, m), nnl.loop(i, 0, n), source=In[i], target=Out[o])
    sigmoid = net.block("Sigmoid", n).ports(In[n], Out[n]).forward(Out.set(1 / (1 + Exp(-In))))
    sigmoid.backward(DeltaIn.set(DeltaOut * Out * (1 - Out)))
    x, y = net.add("x", streamblock()), net.add("y", streamblock())
    w, u = net.add("w", portblock()), net.add("u", portblock())
    feed, loop = net.add("feed", dense(26, 93)), net.add("loop", dense(93, 93))
    act = net.add("act", sigmoid(93))
    x >> feed >> act >> y
    act.at(t - 1) >> loop >> act
    w ^ feed
    u ^ loop

    built, parsed = tree(str(net)), tree(RECURRENT)
    assert (built.blocks, built.network.instances) == (parsed.blocks, parsed.network.instances)
    inputs = {"x": normal(10, 26)}
    assert_close(run(str(net), inputs)["y"], run(RECURRENT, inputs)["y"])


def test_a_built_network_compiles():
    net = nnl.Network()
    pool = net.block("Pool", n).ports(In[2 * n], Out[n])
    pool.connection(nnl.loop(o, 0, n), nnl.loop(i, 0, 2), source=In[2 * o + i], target=Out[o])
    pool.forward(nnl.kernel(Out.set(Max(In))), nnl.when((Out < 0) | ~(Out < 5), Out.set(-1.5)))
    outer = net.block("Outer")
    outer.add("In", portblock()) >> outer.add("pool", pool(3)) >> outer.add("Out", portblock())
    net.add("x", portblock()) >> net.add("f", outer()) >> net.add("y", portblock())
    result = net.compile().run({"x": np.float32([1, 2, -3, -4, 9, 0])})
    assert result.outputs["y"].tolist() == [2, -1.5, -1.5]


def test_python_cannot_branch_on_a_value():
    with pytest.raises(ModelError, match=r"nnl\.when"):
        bool(In > 0)


def test_printing_keeps_the_tree():
    for text in [LIBRARY.read_text(), *test_fuzz.PROGRAMS[:35]]:
        assert tree(format_program(tree(text))) == tree(text)
