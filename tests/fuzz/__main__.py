"""Compares the compiler with onnxruntime on random graphs, and shrinks those that fail.

python -m tests.fuzz --count 5000
python -m tests.fuzz --seed 1234 --count 1
python -m tests.fuzz --replay build/fuzz/seed-1234
"""

import argparse
import sys
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

from tests.fuzz.configuration import BOUNDED, LEVELS, PRECISIONS, TARGETS, draw_configuration
from tests.fuzz.generate import generate_for
from tests.fuzz.record import load_fault, save_fault
from tests.fuzz.shrink import shrink
from tests.fuzz.worker import Worker


def smallest(worker, sample, configuration, fault):
    """The plainest configuration and then the smallest graph that show the same kind of fault."""

    def fails(variant, options):
        found = worker.judge(variant, options)
        return found is not None and found.kind == fault.kind

    for plainer in configuration.plainer():
        if fails(sample, plainer):
            return smallest(worker, sample, plainer, fault)
    sample = shrink(sample, lambda variant: fails(variant, configuration))
    return sample, configuration, worker.judge(sample, configuration) or fault


def parse_arguments():
    targets = [name for name in TARGETS if name != "opencl" or find_spec("pyopencl")]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=0, help="of the first graph")
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--target", nargs="+", choices=TARGETS, default=targets)
    parser.add_argument("--opt", nargs="+", type=int, choices=LEVELS, default=LEVELS)
    parser.add_argument("--precision", nargs="+", choices=PRECISIONS, default=PRECISIONS)
    parser.add_argument("--bounded", type=float, default=BOUNDED, help="the share of such graphs")
    parser.add_argument("--out", type=Path, default=Path("build/fuzz"), help="where faults go")
    parser.add_argument("--shrink", type=int, default=3, help="faults of each kind to shrink")
    parser.add_argument("--replay", nargs="+", type=Path, help="run saved faults again")
    return parser.parse_args()


def replay(worker, paths):
    faults = [(path, worker.judge(*load_fault(path))) for path in paths]
    for path, fault in faults:
        print(f"{path}: {f'{fault.kind}: {fault.detail}' if fault else 'passes'}")
    return any(fault for _, fault in faults)


def main():
    args, worker = parse_arguments(), Worker()
    if args.replay:
        return replay(worker, args.replay)
    kinds, mechanisms, streak, longest = Counter(), Counter(), 0, 0
    for done, seed in enumerate(range(args.seed, args.seed + args.count), 1):
        configuration = draw_configuration(
            seed, args.target, args.opt, args.precision, args.bounded
        )
        sample = generate_for(seed, configuration)
        fault = worker.judge(sample, configuration)
        mechanisms.update(worker.reached)
        mechanisms.update(f"{name}, small SRAM" for name in worker.reached if configuration.machine)
        streak = 0 if fault else streak + 1
        longest = max(longest, streak)
        if fault:
            kinds[fault.kind] += 1
            print(f"seed {seed}, {configuration}: {fault.kind}", flush=True)
            if kinds[fault.kind] <= args.shrink and fault.kind != "hang":
                sample, configuration, fault = smallest(worker, sample, configuration, fault)
            save_fault(args.out / f"seed-{seed}", sample, configuration, fault)
        if done % 100 == 0 or done == args.count:
            print(f"{done} graphs, {kinds.total()} faults, {longest} right in a row", flush=True)
    for name, count in sorted(mechanisms.items()):
        print(f"{count:5} reached {name}")
    for kind, count in kinds.most_common():
        print(f"{count:5} {kind}")
    return bool(kinds)


if __name__ == "__main__":
    sys.exit(main())
