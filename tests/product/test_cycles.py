"""The example models are right, and take the cycles that are recorded for them."""

import json

import rowcast
from rowcast.commands.input_flags import random_inputs
from rowcast.models.catalogue import EXAMPLES, save_example
from tests.support.onnx_models import assert_close, oracle

BUILDS = {"fp32": {}, "fp16": {"precision": "fp16"}, "dsp1024": {"target": "dsp1024"}}


def checked_cycles(path, options):
    program = rowcast.compile(path, **options)
    inputs = random_inputs(program.signature.inputs)
    expected = oracle(path, inputs | program.state())
    result = program.run(inputs)
    wanted = {name: expected[name] for name in result.outputs}
    assert_close(result.outputs, wanted, 2e-2 if "precision" in options else 1e-4)
    return result.cycles


def test_the_recorded_cycles_are_true(tmp_path, assert_current):
    cycles = {
        name: {
            build: checked_cycles(save_example(name, tmp_path), {**example.options, **options})
            for build, options in BUILDS.items()
        }
        for name, example in EXAMPLES.items()
    }
    assert_current("models/cycles.json", json.dumps(cycles, indent=2) + "\n")
