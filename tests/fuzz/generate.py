"""Makes a valid random graph from a seed."""

import contextlib
import math

import numpy as np

from tests.fuzz import blocks, control, extremes, layers  # noqa: F401 (they register their recipes)
from tests.fuzz.draft import Draft
from tests.fuzz.recipes import grow
from tests.fuzz.sample import Rejected, names_read

# Elements a tensor. The largest passes the 512 KiB of SRAM that dsp2048 has.
BUDGETS = {40: 0.2, 300: 0.3, 3_000: 0.33, 20_000: 0.14, 160_000: 0.03}


def generate_for(seed, configuration, largest=math.inf):
    """Scalar code is slow to simulate, and lower precisions need inputs that they hold exactly."""
    largest = min(largest, 3_000) if configuration.opt_level == 0 else largest
    flushes = configuration.target == "cortex-m55"
    return generate(seed, largest, configuration.precision != "fp32", has_subnormals=not flushes)


def generate(seed, largest=math.inf, on_grid=False, has_subnormals=True):
    rng = np.random.default_rng(seed)
    while True:
        # onnxruntime's shape inference turns down a few graphs whose every node it has run.
        with contextlib.suppress(Rejected):
            sample = _grow(rng, largest, on_grid, has_subnormals)
            sample.reference()
            return sample


def _grow(rng, largest, on_grid, has_subnormals):
    budget = min(int(rng.choice(list(BUDGETS), p=list(BUDGETS.values()))), largest)
    draft = Draft(rng, budget, on_grid or rng.random() < 0.3, not on_grid and rng.random() < 0.35)
    draft.has_subnormals, draft.largest = has_subnormals, largest
    made = grow(draft, draft.between(1, 10))

    # Outputs are what nothing reads, and now and then a value that is also read.
    read = {name for node in draft.sample.nodes for name in names_read(node)}
    outputs = [
        value.name
        for group in made
        for value in group
        if value.name not in read or group is made[-1] or draft.chance(0.12)
    ]
    return draft.sample.with_outputs(outputs)
