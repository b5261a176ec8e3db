"""The time and memory of compiling and running, how they grow, and IREE's time where installed."""

import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import onnx

from benchmarks.process import Cost, measure, measure_rowcast
from benchmarks.record import SHARED, record
from benchmarks.workloads import SCRATCH, host, read_case, saved
from rowcast.models.catalogue import save_example
from rowcast.models.network import Network
from rowcast.reports.table import markdown_table

PAGE = "docs/results.md"
THIRD_PARTY = ("first/mnist", "more/resnet8")
HEADER = ("model", "compile, s", "compile, MiB", "IREE, s", "run, s", "run, MiB")
GROWTH_HEADER = ("ten times the", "compile time", "compile memory", "run time", "run memory")
# A cost within this factor of the least model's is too close to it to divide by their difference.
NOISE = 1.1


def deep_network(layers: int) -> onnx.ModelProto:
    """Dense layers of which no two have one shape, so that no kernel can be shared."""
    net, widths = Network(f"deep-{layers}"), [64 + (37 * i) % 211 for i in range(layers + 1)]
    return net.finish(net.perceptron(net.input("x", (8, widths[0])), widths))


def heavy_network(megabytes: int) -> onnx.ModelProto:
    """Four square layers with that many weights between them."""
    net, width = Network("heavy"), round((megabytes * 1e6 / 4 / 4) ** 0.5)
    return net.finish(net.perceptron(net.input("x", (8, width)), [width] * 5))


def tall_network(rows: int) -> onnx.ModelProto:
    """Four small layers on that many rows, so that the tensors between them are large."""
    net = Network("tall")
    return net.finish(net.perceptron(net.input("x", (rows, 128)), [128] * 5))


@dataclass(frozen=True)
class Family:
    """Models that differ in one measure of size."""

    unit: str
    usual_size: int
    build: Callable[[int], onnx.ModelProto]


FAMILIES = (
    Family("dense layers", 20, deep_network),
    Family("MB of weights", 10, heavy_network),
    Family("rows of input", 10_000, tall_network),
)


@dataclass(frozen=True)
class Measurement:
    model: str
    compiling: Cost
    running: Cost
    iree: str | None

    def row(self) -> tuple[object, ...]:
        seconds, run_seconds = (
            f"{cost.cpu_seconds:.1f}" for cost in (self.compiling, self.running)
        )
        compiling, running = (
            (seconds, self.compiling.mebibytes),
            (run_seconds, self.running.mebibytes),
        )
        return (self.model, *compiling, self.iree, *running)


def iree_seconds(model: Path) -> str | None:
    """The CPU time of importing an ONNX file into IREE and compiling it for this processor."""
    importer, compiler = (
        shutil.which(tool) or shutil.which(tool, path=Path(sys.executable).parent)
        for tool in ("iree-import-onnx", "iree-compile")
    )
    if not (importer and compiler and model.suffix == ".onnx"):
        return None
    mlir = SCRATCH / "iree.mlir"
    flags = [
        "--iree-hal-target-device=local",
        "--iree-hal-local-target-device-backends=llvm-cpu",
        "--iree-llvmcpu-target-cpu=host",
    ]
    importing = measure(importer, model, "--opset-version", "17", "-o", mlir)
    compiling = measure(compiler, mlir, *flags, "-o", SCRATCH / "iree.vmfb")
    return f"{importing.cpu_seconds + compiling.cpu_seconds:.1f}"


def measure_model(name: str, path: Path) -> Measurement:
    output = SCRATCH / "timed.o"
    compiling = measure_rowcast("compile", path, "-o", output)
    running = measure_rowcast("run", output, "--random")
    measurement = Measurement(name, compiling, running, iree_seconds(path))
    print(*measurement.row(), flush=True)
    return measurement


def growth(least: Cost, usual: Cost, tenfold: Cost) -> list[str]:
    """The factors of time and of memory, without what even the least model costs."""
    return [
        f"{(large - fixed) / (small - fixed):.1f}x" if small > NOISE * fixed else "-"
        for fixed, small, large in zip(least, usual, tenfold, strict=True)
    ]


def main() -> None:
    smallest = saved("smallest", deep_network(1))
    # The first run builds the simulator's core, which later ones find in the cache.
    measure_rowcast("profile", smallest)
    least = measure_model("1 dense layer", smallest)
    models = {name: save_example(name, SCRATCH) for name in ("speech", "recommender-dlrm")}
    for folder in (SHARED / "models" / name for name in THIRD_PARTY):
        if folder.is_dir():
            models[folder.name] = read_case(folder).workload.path
    measurements = [least, *(measure_model(name, path) for name, path in models.items())]

    factors = []
    for family in FAMILIES:
        usual, tenfold = (
            measure_model(f"{size:,} {family.unit}", saved("grown", family.build(size)))
            for size in (family.usual_size, 10 * family.usual_size)
        )
        measurements += [usual, tenfold]
        compiling = growth(least.compiling, usual.compiling, tenfold.compiling)
        running = growth(least.running, usual.running, tenfold.running)
        factors.append((family.unit, *compiling, *running))

    table = markdown_table(HEADER, [measurement.row() for measurement in measurements])
    record(PAGE, "compile-time", f"{table}\n\nMeasured on: {host()}.")
    record(PAGE, "growth", markdown_table(GROWTH_HEADER, factors))
