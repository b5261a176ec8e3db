"""Cuts a failing graph down while it still fails in the same way."""

import numpy as np

from tests.fuzz.sample import Rejected, Sample


def shrink(sample, still_fails, most_trials=120):
    """The smallest variant found for which `still_fails(variant)` holds."""
    trials = iter(range(most_trials))
    while True:
        for _, variant in zip(trials, _variants(sample), strict=False):
            try:
                variant.reference()
            except Rejected:
                continue
            if still_fails(variant):
                sample = variant
                break
        else:
            return sample


def _variants(sample):
    values = sample.reference()
    for node in sample.nodes:
        for name in node.output:
            if [name] != sample.outputs:
                yield sample.with_outputs([name])
    if len(sample.outputs) > 2:
        for name in sample.outputs:
            others = [other for other in sample.outputs if other != name]
            yield sample.with_outputs(others)
    for node in reversed(sample.nodes):
        if not set(node.output) & set(sample.outputs):
            yield _with_inputs_for(sample, node, values)
    yield from _narrower(sample)


def _with_inputs_for(sample, node, values):
    """Feeds a node's results from outside."""
    nodes = [other for other in sample.nodes if other is not node]
    inputs = sample.inputs | {name: values[name] for name in node.output}
    return Sample(nodes, inputs, sample.weights).with_outputs(sample.outputs)


def _narrower(sample):
    """Shortens all axes of one length together, which keeps most graphs valid."""
    lengths = {size for value in sample.inputs.values() for size in value.shape if size > 1}
    for length in sorted(lengths, reverse=True):
        for shorter in dict.fromkeys([1, (length + 1) // 2]):
            inputs, weights = (
                {name: _shortened(value, length, shorter) for name, value in table.items()}
                for table in (sample.inputs, sample.weights)
            )
            yield Sample(sample.nodes, inputs, weights, sample.outputs)


def _shortened(value, length, shorter):
    return np.array(value[tuple(slice(shorter if n == length else n) for n in value.shape)])
