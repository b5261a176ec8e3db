"""List the targets. With a name or a file, print that machine in full, as TOML to start from."""

import argparse
import json
from typing import Any

from rowcast.intrinsics.machine import Machine, load_machine, machine_names
from rowcast.options import HOST_TARGETS
from rowcast.reports.table import format_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("machine", nargs="?", metavar="MACHINE", help="a name, or a TOML file")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    if args.machine in HOST_TARGETS:
        summary = {"name": args.machine, "description": HOST_TARGETS[args.machine]}
        print(json.dumps(summary, indent=2) if args.json else _toml(summary))
    elif args.machine:
        figures = load_machine(args.machine).to_dict()
        print(json.dumps(figures, indent=2) if args.json else _toml(figures))
    else:
        _list_targets([load_machine(name) for name in machine_names()], args.json)
    return 0


def _list_targets(machines: list[Machine], as_json: bool) -> None:
    if as_json:
        hosts = [{"name": name, "description": text} for name, text in HOST_TARGETS.items()]
        print(json.dumps([machine.to_dict() for machine in machines] + hosts, indent=2))
        return
    rows: list[tuple[object, ...]] = []
    for machine in machines:
        kibibytes = None if machine.flat_memory else machine.sram_bytes // 1024
        rows.append((machine.name, machine.vector_bits, kibibytes, machine.description))
    rows += [(name, None, None, text) for name, text in HOST_TARGETS.items()]
    print(format_table(("target", "vector bits", "SRAM KiB", "what it is"), rows))


def _toml(figures: dict[str, Any]) -> str:
    """A machine holds only integers, booleans and strings, which TOML spells as JSON does."""
    tables = {key: value for key, value in figures.items() if isinstance(value, dict)}
    lines = [
        f"{key} = {json.dumps(value, ensure_ascii=False)}"
        for key, value in figures.items()
        if key not in tables
    ]
    lines += [f"\n[{key}]\n{_toml(table)}" for key, table in tables.items()]
    return "\n".join(lines)
