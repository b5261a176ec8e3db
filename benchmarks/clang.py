"""The dense speech network in C, through clang and `rowcast llc`, against the compiled model."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

from benchmarks.record import record
from benchmarks.workloads import SCRATCH, Workload, generated
from rowcast import cli
from rowcast.dsp_sim.simulator import Simulator
from rowcast.intrinsics.machine import load_machine
from rowcast.intrinsics.object_file import load_object
from rowcast.intrinsics.objects import Object
from rowcast.models import speech
from rowcast.reports.table import markdown_table
from rowcast.targets.dsp.backend.header import CLANG_FLAGS, INCLUDE

SOURCE = Path(__file__).with_name("speech_dense.c")
VARIANTS = {
    "DOT_PRODUCTS": "plain C, a dot product for each output",
    "SCALED_ROWS": "plain C, weights transposed and loops exchanged",
    "INTRINSICS": "C with the intrinsics of `rowcast_dsp.h`",
}


def array(name: str, values: NDArray[np.float32]) -> str:
    listed = ", ".join(f"{float(value).hex()}f" for value in values.flat)
    return f"const float {name}[] DSP_ALIGNED DSP_SRAM = {{{listed}}};"


def weights_header(model: onnx.ModelProto, variant: str) -> str:
    """Each variant gets the weights in the order that suits it."""
    tensors = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    lanes = load_machine("dsp2048").lanes
    lines = [f"#define WIDTH0 {speech.DENSE_WIDTHS[0]}"]
    layers = (node for node in model.graph.node if node.op_type == "Gemm")
    for number, node in enumerate(layers, start=1):
        weights, bias = (tensors[name] for name in node.input[1:])
        padding = -len(bias) % lanes if variant == "INTRINSICS" else 0
        weights, bias = np.pad(weights, ((0, padding), (0, 0))), np.pad(bias, (0, padding))
        lines.append(f"#define WIDTH{number} {len(bias)}")
        lines.append(array(f"weights{number}", weights if variant == "DOT_PRODUCTS" else weights.T))
        lines.append(array(f"bias{number}", bias))
    return "\n".join(lines)


def cycles_in_c(workload: Workload, variant: str) -> int:
    (SCRATCH / "weights.h").write_text(weights_header(onnx.load(workload.path), variant))
    ir, output = SCRATCH / f"{variant.lower()}.ll", SCRATCH / f"{variant.lower()}.o"
    flags = [*CLANG_FLAGS, "-ffp-contract=on", f"-D{variant}", f"-I{INCLUDE}", f"-I{SCRATCH}"]
    subprocess.run(["clang", *flags, SOURCE, "-o", ir], check=True)
    assert cli.main(["llc", str(ir), "-o", str(output)]) == 0
    program = load_object(output)
    assert isinstance(program, Object)
    simulator = Simulator(program)
    simulator.write("mfcc", workload.inputs["mfcc"])
    cycles = simulator.run().cycles
    shape = workload.expected["logits"].shape
    workload.check({"logits": simulator.read("logits", np.float32, shape)})
    return cycles


def main() -> None:
    if not shutil.which("clang"):
        print("skipped: clang is not installed")
        return
    workload = generated("speech-dense", speech.dense_keyword_spotter())
    compiled = workload.cycles()
    cycles = {title: cycles_in_c(workload, variant) for variant, title in VARIANTS.items()}
    cycles["`rowcast compile`"] = compiled
    rows = [(title, count, f"{count / compiled:.2f}") for title, count in cycles.items()]
    table = markdown_table(("source", "cycles", "relative"), rows)
    version = subprocess.check_output(["clang", "-dumpversion"], text=True).strip()
    note = (
        f"By clang {version}, which has no vectoriser for this machine. The C programs find their "
        "input in SRAM and leave their output there; the compiled model also moves both by DMA."
    )
    record("docs/results.md", "clang", f"{table}\n\n{note}")
