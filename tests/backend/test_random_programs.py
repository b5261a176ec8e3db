"""The back end against Python, on random programs and on several machines."""

import dataclasses

import numpy as np
import pytest

from rowcast.intrinsics.machine import load_machine
from tests.backend.random_programs import Program
from tests.backend.support import DSP, module, run

NARROW = dataclasses.replace(
    DSP,
    vector_bits=512,
    slots=dataclasses.replace(DSP.slots, scalar=1, memory=1),
    latencies=dataclasses.replace(DSP.latencies, integer=2, load=7, vector_integer=2),
)
WIDE = dataclasses.replace(
    DSP, slots=type(DSP.slots)(scalar=4, memory=4, store=2, multiply=2, alu=3)
)
MACHINES = [DSP, DSP, NARROW, DSP, WIDE, DSP, load_machine("ideal")]


def check(seed):
    machine = MACHINES[seed % len(MACHINES)]
    program = Program(seed, machine.lanes)
    initial = np.random.default_rng(seed).integers(0, 2**32, program.size // 4, np.uint32)
    result = run(module(program.text(), machine), machine, {"memory": initial})
    actual = result.read("memory", np.uint32, len(initial))
    np.testing.assert_array_equal(actual, program.expected(initial))
    return result


@pytest.mark.parametrize("seed", range(50))
def test_random_program(seed):
    check(seed)


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(50, 2000))
def test_many_random_programs(seed):
    check(seed)
