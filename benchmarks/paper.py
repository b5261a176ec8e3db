"""The paper's results: the large product, the recommenders with an ablation, and the ladder."""

import re
from typing import Any

from benchmarks.chart import bar_chart
from benchmarks.record import ROOT, record
from benchmarks.workloads import Workload, generated
from rowcast.driver.pipeline import emit
from rowcast.models import dense, recommenders, speech
from rowcast.options import Options
from rowcast.reports.comparison import Comparison
from rowcast.reports.table import markdown_table, percent
from rowcast.targets.dsp.program import DspProgram

PAGE = "docs/results.md"
SIDE = 1024

ABLATION: dict[str, dict[str, Any]] = {
    "everything": {},
    "`--no-fusion`": {"fusion": False},
    "`--no-cross-scheduling`": {"cross_scheduling": False},
    "`--no-prefetch`": {"prefetch": False},
    "none of the three": {"fusion": False, "cross_scheduling": False, "prefetch": False},
}

LADDER: dict[tuple[str, str], dict[str, Any]] = {
    ("scalar loops", "-O0"): {"opt_level": 0},
    ("the paper's algorithm", "-O1 --no-fusion"): {"opt_level": 1, "fusion": False},
    ("fused bias", "-O1"): {"opt_level": 1},
    ("tiling and register blocks", "--no-prefetch --no-cross-scheduling"): {
        "prefetch": False,
        "cross_scheduling": False,
    },
    ("everything", "-O2"): {},
    ("fp16", "--precision fp16"): {"precision": "fp16"},
}


def compare(workload: Workload) -> Comparison:
    reports = []
    for library in (True, False):
        program = workload.compile(library=library)
        assert isinstance(program, DspProgram)
        workload.run(program)
        assert not program.signature.metadata.get("compiled_layers"), "the library has stand-ins"
        reports.append(program.measure(workload.inputs)[1])
    return Comparison(*reports)


def against_library(workloads: list[Workload]) -> None:
    rows, cycles, savings = [], {}, []
    for workload in workloads:
        comparison = compare(workload)
        total, roofline = comparison.total, comparison.compiled.roofline
        cycles[workload.name] = hand, ours = total.library_cycles, total.compiled_cycles
        shares = (percent(share) for share in (total.saving, roofline / hand, roofline / ours))
        rows.append((workload.name, hand, ours, *shares))
        if workload.name.startswith("recommender"):
            savings.append(percent(total.saving))
    header = ["model", "library cycles", "compiled cycles", "saving"]
    header += ["library, of the roofline", "compiler, of the roofline"]
    record(PAGE, "library", markdown_table(header, rows))
    headline = (
        f"- On two recommenders the compiler saves {' and '.join(savings)} of the library's cycles."
        f"\n  [The paper]({PAGE}) reports 21.27% over its own library."
    )
    record("README.md", "library", headline)
    (ROOT / "docs/images/paper.svg").write_text(
        bar_chart(cycles, ("handwritten library", "compiler"))
    )


def ablation(workloads: list[Workload]) -> None:
    columns = []
    for workload in workloads:
        counts = [workload.cycles(**options) for options in ABLATION.values()]
        columns.append([f"{count:,} ({count / counts[0] - 1:+.1%})" for count in counts])
    header = ("cycles with", *(workload.name for workload in workloads))
    record(PAGE, "ablation", markdown_table(header, zip(ABLATION, *columns, strict=True)))


def overlaps(line: str) -> bool:
    """Whether a bundle of a listing stores for one layer and multiplies for a later one."""
    mixed = re.search(r"\{ (.*) \}  # layers ([\d, ]+)", line)
    if not mixed:
        return False
    parts = list(zip(mixed[1].split("; "), map(int, mixed[2].split(",")), strict=False))
    stores = [layer for text, layer in parts if text.startswith("vstore")]
    products = [layer for text, layer in parts if text.startswith("vfmac")]
    return bool(stores and products) and stores[0] < products[0]


def overlap_listing(workloads: list[Workload]) -> None:
    for workload in workloads:
        lines = emit(workload.path, Options(), ".s").splitlines()
        if found := [number for number, line in enumerate(lines) if overlaps(line)]:
            listing = "\n".join(line.strip() for line in lines[found[0] - 2 : found[0] + 4])
            intro = f"`{workload.name}` has {len(found)} such bundles. This is the first:"
            record(PAGE, "overlap", f"{intro}\n\n```\n{listing}\n```")
            return
    record(PAGE, "overlap", "In the recommenders, no bundle does that.")


def ladder(workloads: list[Workload]) -> None:
    rows = [
        (step, f"`{flags}`", *(workload.cycles(**options) for workload in workloads))
        for (step, flags), options in LADDER.items()
    ]
    header = ("step", "flags", *(workload.name for workload in workloads))
    record(PAGE, "ladder", markdown_table(header, rows))


def main() -> None:
    product = generated(f"product-{SIDE}", dense.product(SIDE, SIDE, SIDE))
    ncf = generated("recommender-ncf", recommenders.ncf())
    dlrm = generated("recommender-dlrm", recommenders.dlrm())
    spotter = generated("speech", speech.keyword_spotter())
    ladder([generated("product-256", dense.product(256, 256, 256)), ncf, spotter])
    ablation([ncf, dlrm])
    overlap_listing([ncf, dlrm])
    against_library([product, ncf, dlrm, spotter])
