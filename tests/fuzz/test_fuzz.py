"""A quick sample of random graphs, and proof that the fuzzer finds and shrinks a fault."""

from pathlib import Path

import pytest

from rowcast.dialects.evaluate import evaluate
from rowcast.driver.signatures import signature_of
from rowcast.frontends import ImportRequest, import_model
from rowcast.runtime.interface import Interface
from tests.fuzz.bounds import junk_in_padding
from tests.fuzz.configuration import Configuration, draw_configuration
from tests.fuzz.generate import generate
from tests.fuzz.judge import judge
from tests.fuzz.record import load_fault, save_fault
from tests.fuzz.shrink import shrink
from tests.hosts.support import need_opencl

FAULTS = sorted(Path(__file__).with_name("faults").glob("*.json"))


def run_imported(path, calls, keywords):
    module = import_model(path, ImportRequest(dims=keywords.get("dims", {})))
    interface = Interface(signature_of(module))
    with junk_in_padding():
        results = [evaluate(module, interface.padded(inputs)) for inputs in calls]
    return [interface.cropped(interface.signature.outputs, each) for each in results]


@pytest.mark.parametrize("seed", range(12))
def test_compiled_graphs(seed):
    configuration = draw_configuration(seed, ["dsp2048", "dsp1024", "ideal", "random"])
    sample = generate(seed, largest=300, on_grid=configuration.precision != "fp32")
    assert judge(sample, configuration) is None, sample.describe()


@pytest.mark.parametrize("path", FAULTS, ids=lambda path: path.stem)
def test_faults_found_before(path):
    sample, configuration = load_fault(path)
    if configuration.target == "opencl":
        need_opencl()
    assert judge(sample, configuration) is None


@pytest.mark.parametrize("is_bounded", [False, True])
def test_imported_graphs(is_bounded):
    for seed in range(100, 130):
        sample = generate(seed, largest=300)
        configuration = Configuration(bounds=seed if is_bounded else None)
        assert judge(sample, configuration, run_imported) is None, sample.describe()


def test_a_seed_gives_one_graph():
    assert generate(7).model() == generate(7).model() != generate(8).model()


def test_a_planted_fault_is_found_shrunk_and_saved(tmp_path):
    def run_adding_for_subtracting(path, inputs, keywords):
        path.write_bytes(path.read_bytes().replace(b"\x03Sub", b"\x03Add"))
        return run_imported(path, inputs, keywords)

    def fault_of(sample):
        return judge(sample, Configuration(), run_adding_for_subtracting)

    samples = (generate(seed, largest=300) for seed in range(200))
    sample = next(sample for sample in samples if len(sample.nodes) > 5 and fault_of(sample))
    save_fault(tmp_path / "fault", shrink(sample, fault_of), Configuration(), fault_of(sample))
    small, _ = load_fault(tmp_path / "fault")
    assert len(small.nodes) == 1
    assert fault_of(small).kind == "mismatch"
