"""Small graphs at a chosen precision."""

from dataclasses import replace

import numpy as np

from rowcast.dialects import build, read
from rowcast.dialects.cursor import copy_of
from rowcast.dialects.evaluate import evaluate
from rowcast.driver.precision import tensor_passes
from rowcast.options import Options
from rowcast.passes.manager import PassRunner
from tests.graph.support import SETTINGS


def dense(name, x, weights):
    with build.layer(name):
        return x @ weights


class Narrowed:
    """A function of one tensor, before and after the passes, and what they had to say."""

    def __init__(self, function, x, **options):
        with build.Graph() as graph:
            graph.output("y", function(graph.input("x", x.shape)))
        self.exact, self.module, self.notes, self.x = graph.module, copy_of(graph.module), [], x
        settings = replace(SETTINGS, note=self.notes.append)
        passes = tensor_passes(self.module, Options(**options), settings)
        PassRunner(settings).run(self.module, passes)

    @property
    def precisions(self):
        names = {4: "fp32", 2: "fp16", 1: "int8"}
        return {
            read.layer_of(op): names[read.dtype_of(op.operands[0]).itemsize]
            for op in read.walk(self.module)
            if op.name in ("dsp.dot_general", "dsp.convolution")
        }

    def error(self, axis=None):
        """As a share of the largest magnitude, overall or along an axis."""
        got, want = (evaluate(module, {"x": self.x})["y"] for module in (self.module, self.exact))
        return np.max(np.abs(got - want).max(axis) / np.abs(want).max(axis))
