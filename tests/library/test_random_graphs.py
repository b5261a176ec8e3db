"""The fuzzer's graphs, built with the library and held to onnxruntime."""

from dataclasses import replace

import pytest

from tests.fuzz.configuration import draw_configuration
from tests.fuzz.generate import generate
from tests.fuzz.judge import judge


def fault_of(seed, largest):
    drawn = draw_configuration(seed, ["dsp2048", "dsp1024", "ideal", "random"], [2])
    machine = drawn.machine.replace("scalar = 1", "scalar = 2").replace("memory = 1", "memory = 2")
    configuration = replace(drawn, machine=machine, switches={"library": True})
    sample = generate(seed, largest=largest, on_grid=drawn.precision != "fp32")
    fault = judge(sample, configuration)
    is_tiny = any(f"sram_bytes = {size}" in machine for size in (16384, 24576))
    if fault and is_tiny and "too small for the library's tiles and parameters" in fault.detail:
        pytest.skip("the parameters of this many calls do not fit so small an SRAM")
    return fault and f"{configuration}: {fault.kind}\n{fault.detail}\n{sample.describe()}"


@pytest.mark.parametrize("seed", range(8))
def test_random_graph(seed):
    assert not fault_of(seed, 3000)


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(8, 400))
def test_many_random_graphs(seed):
    assert not fault_of(seed, 60_000)
