"""Each fault is shown where it is. In these programs, `@` marks the place of the caret."""

import pytest

from rowcast.support.errors import LimitError, ModelError
from tests.nnl.support import around, imported


def block(body):
    return around(f"block F(n) {{\n  {body}\n}}", "F(4)")


def linked(loops="(i; 0; n; 1)", link="In[i] <-> Out[i]", rest=""):
    return block(f"In[n] Out[n] connection {loops} {link} {rest}")


def formula(text):
    return block(f"In[n] Out[n] forward: {text}")


PORTS = "x y = portblock(4);\n"
FAULTS = [
    (formula("Out = In + @* 2"), "unexpected '*'"),
    (formula("Out = In @$ 2"), "unexpected '$'"),
    (formula("Out = In /@/ a comment"), "a comment starts with '#'"),
    ("block F() { In[1]@", "unexpected end of file"),
    (formula("Out = @Inn"), "unknown name 'Inn'; did you mean 'In'?"),
    (formula("Out = @Expo(In)"), "unknown function 'Expo'; did you mean 'Exp'?"),
    (formula("Out = @Exp(In, In)"), "Exp takes 1 argument(s), not 2"),
    (formula("Out = In + @Weight"), "must declare its Weight"),
    (formula("Out = @Out + 1"), "Out is read before it is assigned"),
    (formula("@In = 1"), "'forward:' cannot assign 'In'"),
    (formula("@n = 1"), "'n' is a constant"),
    (formula("Out = In[@4]"), "out of the range 0 to 3"),
    (formula("Out = @Uniform(0, 1)"), "under 'once:'"),
    (formula("@kernel Out = Max(In)"), "needs a block with a connection"),
    (formula("Out = In backward: @DeltaInn = DeltaOut"), "did you mean 'DeltaIn'?"),
    (formula("Out = In backward: DeltaIn = @Delta"), "unknown name 'Delta'"),
    (formula("Out = In @forward: Out = In"), "'forward' is given twice"),
    (
        block("In[n] Weight[n] Out[n] once: @Weight = In forward: Out = In"),
        "cannot depend on a port",
    ),
    (block("In[n] @Out[n]"), "nothing gives Out a value"),
    (block("In[n] Out[2] forward: @Out = In"), "Out is [2], but this is [4]"),
    (block("In[n] B[3] Out[n] forward: Out = In @+ B"), "disagree: [4] and [3]"),
    (block("In[n@-4] Out[n]"), "a size must be 1 or more"),
    (block("In[n@/0] Out[n]"), "no finite value"),
    (linked(link="In[i@+1] <-> Out[i]"), "reaches 4, out of the range 0 to 3 of In"),
    (linked(link="In[i] <-> Out[2@-i]"), "reaches -1"),
    (linked(link="In[i@*i] <-> Out[i]"), "not affine"),
    (linked(link="In[i@/2] <-> Out[i]"), "not affine"),
    (linked(link="In[@j] <-> Out[i]"), "unknown name 'j'"),
    (linked(link="@In[i][i] <-> Out[i]"), "In is [4], but has 2 indices"),
    (linked("(i; 0; n; @0)"), "a step cannot be 0"),
    (linked("(@i; n; 0; 1)"), "this loop is empty"),
    (linked(rest="forward: @Out = Tanh(In)"), "leaves the connection unused"),
    (linked(rest="forward: kernel v = In * Weight Out = @v"), "a value for each link"),
    (PORTS + "f = @Dens(4, 4)", "unknown block 'Dens'; did you mean 'Dense'?"),
    (PORTS + "f = @Dense(4)", "Dense(n, m) is given 1 argument(s)"),
    (PORTS + "@x = passblock()", "already an instance named 'x'"),
    (PORTS + "x -> @z", "unknown instance 'z'"),
    (PORTS + "f = Dense(5, 4) x -> @f -> y", "x is [4], but f(In) is [5]"),
    (PORTS + "f = Relu() x -> @f(Gate) -> y", "'Gate'"),
    (PORTS + "f = Relu() x ^ @f -> y", "f has no port named Weight"),
    (PORTS + "f = MaxPool(1, 2, 2, 1) x -> f -> y x ^ @f", "does not use its Weight"),
    (PORTS + "@f = Relu() f -> y", "nothing is joined to f(In)"),
    (PORTS + "@f = Relu() x -> f", "the network has no output"),
    (PORTS + "f g = Relu() x -> f -> g -> y g -> @f", "a cycle without a delay: f -> g -> f"),
    (PORTS + "x<t@-1> -> y", "add 'Cycle = N'"),
    (PORTS + "Cycle = 3 x<2@*t> -> y", "t plus a constant"),
    (PORTS + "Cycle = 3 s = passblock() x -> s -> y s<t+1> -> s s<t-1> -> @s", "both earlier"),
    ("x = @streamblock()", "add 'Cycle = N'"),
    ("@x y = portblock() x -> y", "nothing gives x a size"),
    ("@# nothing", "there is no network"),
]


@pytest.mark.parametrize(("marked", "message"), FAULTS, ids=[message for _, message in FAULTS])
def test_a_fault_has_a_line_a_column_and_a_caret(marked, message):
    before = marked[: marked.index("@")].split("\n")
    text = marked.replace("@", "")
    with pytest.raises(ModelError) as caught:
        imported(text)
    heading, line, caret = str(caught.value).split("\n")[:3]
    assert message in heading
    assert f"net.nnl:{len(before)}:{len(before[-1]) + 1}: " in heading
    assert line[caret.index("^") :] == marked.partition("@")[2].split("\n")[0][:60].rstrip()


def test_a_fault_in_a_standard_block_names_the_instance():
    with pytest.raises(ModelError, match=r"(?s)library\.nnl.*net\.nnl:3:1: in the instance 'f'"):
        imported(around("", "Conv(1, 4, 4, 2, 7)"))


def test_the_caret_follows_tabs():
    with pytest.raises(ModelError) as caught:
        imported("\tx ->\t?")
    _, line, caret = str(caught.value).split("\n")
    assert line[caret.index("^")] == "?"


DOUBLING = "".join(
    f"block B{n}() {{ In Out a c = B{n + 1}() In -> a -> c -> Out }}\n" for n in range(30)
)


@pytest.mark.parametrize(
    "text",
    [
        formula("Out = " + "-" * 5000 + "In"),
        formula("Out = In" + " + In" * 5000),
        formula("{" * 5000 + "Out = In" + "}" * 5000),
        around("block F() { In Out f = F() In -> f -> Out }", "F()"),
        around(DOUBLING + "block B30() { In Out forward: Out = In }", "B0()"),
        around("", "Dense(1e6, 1e6)"),
        around("", "Dense(1e300, 1)"),
        around("Cycle = 1000000", "Bias(1000)", "x y = streamblock()"),
        linked("(i; 0; n; 1) share (j; 0; 1e5; 1) share (k; 0; j; 1)"),
        "#" * (1 << 20) + "\n",
        formula("Out = In " * 1001),
        PORTS + "a b c = Dense(4, 4e7) d = Dense(4e7, 4) x -> a -> d -> y x -> b -> d x -> c -> d",
    ],
    ids=range(12),
)
def test_limits(text):
    with pytest.raises(LimitError):
        imported(text)
