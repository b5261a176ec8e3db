"""List the targets. With a name or a file, print that machine in full, as TOML to start from."""

import argparse
import json
from typing import Any

from rowcast.intrinsics.machine import machine_text
from rowcast.reports.table import format_table
from rowcast.targets.base import all_kinds, kind_named


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("machine", nargs="?", metavar="MACHINE", help="a name, or a TOML file")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    if args.machine:
        figures = kind_named(args.machine).describe(args.machine)
        print(json.dumps(figures, indent=2) if args.json else machine_text(figures))
        return 0
    targets = [kind.describe(name) for kind in all_kinds() for name in kind.names()]
    header = ("target", "vector bits", "SRAM KiB", "what it is")
    print(
        json.dumps(targets, indent=2)
        if args.json
        else format_table(header, list(map(_row, targets)))
    )
    return 0


def _row(figures: dict[str, Any]) -> tuple[object, ...]:
    has_sram = "sram_bytes" in figures and not figures["flat_memory"]
    kibibytes = figures["sram_bytes"] // 1024 if has_sram else None
    return figures["name"], figures.get("vector_bits"), kibibytes, figures["description"]
