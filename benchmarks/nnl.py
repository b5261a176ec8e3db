"""The NNL paper's results: four networks against a baseline on each target, and training."""

import statistics
import time
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

import rowcast
from benchmarks.nnl_baselines import Baseline, PlainOpenCl, plain_c
from benchmarks.record import ROOT, record
from benchmarks.workloads import SCRATCH, host
from rowcast.dialects.types import Array
from rowcast.frontends import ImportRequest
from rowcast.frontends.nnl import read_network
from rowcast.frontends.nnl.parameters import first_values
from rowcast.frontends.nnl.tables import tabulate
from rowcast.reports.table import markdown_table
from rowcast.targets.opencl.program import choose_device

PAGE = "docs/results.md"
NETWORKS = ("mlp", "lenet5", "lstm", "lrcn")
ROUNDS, CALLS = 30, 20
HELD_OUT = 360


@dataclass(frozen=True)
class Case:
    """A network with seeded weights and an input. The plain C gives the expected output."""

    name: str
    weights: dict[str, Array]
    x: Array
    in_c: Baseline

    def compile(self, target: str, library: bool = False) -> rowcast.Program:
        path = model(self.name)
        program = rowcast.compile(path, target=target, library=library, constants=self.weights)
        self.check(program.run({"x": self.x}).outputs["y"])
        return program

    def check(self, y: Array) -> None:
        want = self.in_c(self.x)
        np.testing.assert_allclose(y, want, 0, 1e-4 * np.abs(want).max(), err_msg=self.name)


def model(name: str) -> Path:
    return ROOT / "models" / f"{name}.nnl"


def prepare(name: str) -> Case:
    network = read_network(model(name), ImportRequest())
    weights = first_values(network, {}, seed=0)
    x = np.random.default_rng(0).standard_normal(network.host_shape(*network.inputs), np.float32)
    return Case(
        name, weights, x, plain_c(name, weights, network.host_shape(*network.outputs), SCRATCH)
    )


def microseconds(*calls: Callable[[], object]) -> list[float]:
    """The least time of each call. They take turns, a round at a time."""
    best = [float("inf")] * len(calls)
    for _ in range(ROUNDS):
        for index, call in enumerate(calls):
            best[index] = min(best[index], *timeit.repeat(call, number=1, repeat=CALLS))
    return [seconds * 1e6 for seconds in best]


def on_host(case: Case, target: str) -> list[float]:
    baseline = case.in_c
    if target == "opencl":
        baseline = PlainOpenCl(case.name, case.weights, case.x, case.in_c(case.x).shape)
        case.check(baseline(case.x))
    program, inputs = case.compile(target), {"x": case.x}
    return microseconds(lambda: baseline(case.x), lambda: program.run(inputs))


def on_dsp(case: Case, target: str) -> list[float]:
    programs = (case.compile(target, library) for library in (True, False))
    return [program.run({"x": case.x}).cycles or 0 for program in programs]


def against_baselines() -> None:
    cases = [prepare(name) for name in NETWORKS]
    rows, savings = [], {}
    for target, measure, unit in (
        ("cpu", on_host, "µs"),
        ("opencl", on_host, "µs"),
        ("dsp2048", on_dsp, "cycles"),
    ):
        costs = [measure(case, target) for case in cases]
        savings[target] = [1 - ours / theirs for theirs, ours in costs]
        for case, pair, saving in zip(cases, costs, savings[target], strict=True):
            rows.append((f"`{target}`", case.name, unit, *map(round, pair), f"{saving:.1%}"))
    table = markdown_table(("target", "network", "unit", "baseline", "NNL", "saving"), rows)
    means = {target: statistics.mean(values) for target, values in savings.items()}
    each = ", ".join(f"{mean:.1%} on `{target}`" for target, mean in means.items())
    summary = f"The mean saving is {each}."
    hardware = f"Measured on {host()}. The OpenCL device is `{choose_device().name}`."
    record(PAGE, "baselines", f"{table}\n\n{summary}\n{hardware}")


def data_merging() -> None:
    rows = []
    for name in NETWORKS:
        tables = tabulate(read_network(model(name), ImportRequest()))
        separate, merged = tables.separate_bytes, tables.merged_bytes
        rows.append((name, separate, merged, f"{1 - merged / separate:.1%}"))
    header = ("network", "bytes, a buffer for each port", "bytes, merged", "saving")
    record(PAGE, "merging", markdown_table(header, rows))


def training() -> None:
    digits = load_digits()
    order = np.random.default_rng(0).permutation(len(digits.target))
    images, labels = digits.images[order, None] / 16, digits.target[order]
    data = {"x": images[HELD_OUT:], "y": labels[HELD_OUT:]}

    start = time.process_time()
    cnn = rowcast.train(model("digits"), data, target="cpu")
    seconds = time.process_time() - start
    program = rowcast.compile(model("digits"), constants=cnn.weights)
    results = [program.run({"x": image}) for image in images[:HELD_OUT]]
    accuracy = np.mean([result.outputs["y"].argmax() for result in results] == labels[:HELD_OUT])
    mlp = rowcast.train(model("mlp"), data)
    lines = [
        f"- `digits.nnl` trains on `cpu` in {seconds:.1f} s of CPU time, compilation included."
        f"\n  As a DSP object it gets {accuracy:.1%} of the held-out images right,"
        f" in {results[0].cycles:,} cycles each.",
        f"- `mlp.nnl` trains on `dsp2048` in {mlp.steps} steps of {mlp.step_cycles:,} cycles."
        f"\n  Its loss falls from {mlp.losses[0]:.2f} in the first epoch to {mlp.losses[-1]:.2f}"
        " in the last.",
    ]
    record(PAGE, "training", "\n".join(lines))


def main() -> None:
    SCRATCH.mkdir(parents=True, exist_ok=True)
    data_merging()
    training()
    against_baselines()
