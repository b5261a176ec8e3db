"""Runs graph passes in tests."""

from collections import Counter

import numpy as np

from rowcast.dialects import read
from rowcast.dialects.evaluate import evaluate
from rowcast.driver.stages import settings_of
from rowcast.options import Options
from rowcast.passes.graph import graph_passes
from rowcast.passes.manager import PassRunner
from rowcast.targets.base import target_of

SETTINGS = settings_of(target_of(Options()))


def optimise(module, inputs, passes=None, tolerance=1e-4):
    """Run passes, and require that none of them changes the outputs."""
    expected = evaluate(module, inputs)

    def compare(name, changed):
        for output, array in evaluate(changed, inputs).items():
            want = expected[output]
            largest = np.abs(want[np.isfinite(want)].astype(float)).max(initial=1)
            bound = tolerance * largest if want.dtype.kind == "f" else 0
            np.testing.assert_allclose(array, want, 0, bound, err_msg=f"after {name}", strict=True)

    PassRunner(SETTINGS, observer=compare).run(module, passes or graph_passes(SETTINGS))
    return module


def op_counts(root):
    return Counter(op.name.removeprefix("dsp.") for op in read.walk(root))


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)
