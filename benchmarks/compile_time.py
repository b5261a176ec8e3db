"""How long `rowcast compile` takes, how that grows with depth, and IREE's time where installed."""

import shutil
import sys
from pathlib import Path

import onnx

from benchmarks.process import measure, measure_compile
from benchmarks.record import SHARED, record
from benchmarks.workloads import SCRATCH, host, read_case
from rowcast.models.catalogue import save_example
from rowcast.models.network import Network
from rowcast.reports.table import markdown_table

THIRD_PARTY = ("first/mnist", "more/resnet8")
DEPTHS = (20, 200)


def deep_network(layers: int) -> onnx.ModelProto:
    """Dense layers of which no two have one shape, so that no kernel can be shared."""
    net, widths = Network(f"deep-{layers}"), [64 + (37 * i) % 211 for i in range(layers + 1)]
    return net.finish(net.perceptron(net.input("x", (8, widths[0])), widths))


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


def main() -> None:
    models = {name: save_example(name, SCRATCH) for name in ("speech", "recommender-dlrm")}
    for folder in (SHARED / "models" / name for name in THIRD_PARTY):
        if folder.is_dir():
            models[folder.name] = read_case(folder).workload.path
    for layers in DEPTHS:
        models[f"{layers} dense layers"] = path = SCRATCH / f"deep-{layers}.onnx"
        onnx.save(deep_network(layers), path)
    rows = []
    for name, path in models.items():
        cost = measure_compile(path, SCRATCH / "timed.o")
        rows.append((name, f"{cost.cpu_seconds:.1f}", cost.mebibytes, iree_seconds(path)))
        print(*rows[-1], flush=True)
    table = markdown_table(("model", "CPU seconds", "peak MiB", "IREE, CPU seconds"), rows)
    record("docs/results.md", "compile-time", f"{table}\n\nMeasured on: {host()}.")
