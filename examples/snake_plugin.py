"""A plug-in with an operator, a rewrite and a pass: rowcast compile MODEL --plugin THIS_FILE."""

from mlir import ir

from rowcast.dialects import build as b
from rowcast.dialects import read
from rowcast.frontends.onnx.node import Node, operator
from rowcast.passes.manager import Pass
from rowcast.passes.rewrite import Replacement, pattern
from rowcast.passes.settings import Settings


@operator("com.example.Snake")
def snake(node: Node, x: b.Tensor) -> b.Tensor:
    wave = b.sin(node["alpha"] * x)
    return x + wave * wave / node["alpha"]


@pattern("dsp.abs")
def abs_of_negation(op: read.Op) -> Replacement | None:
    """|-x| = |x|."""
    negation = read.producer(op.operands[0], "dsp.negate")
    return None if negation is None else b.absolute(negation.operands[0])


def count_sines(module: ir.Module, settings: Settings) -> None:
    settings.note(f"the graph has {len(read.ops_named(module, ['dsp.sine']))} sine(s)")


COUNT_SINES = Pass("count-sines", "Say how many sines are left.", count_sines, after="layout")
