"""Run the named benchmarks, or all of them. Each rewrites its tables in docs/."""

import argparse
import os
import subprocess
import sys

from benchmarks.record import ROOT


def benchmark_names() -> list[str]:
    """A benchmark is a file here that has a `main`."""
    files = sorted((ROOT / "benchmarks").glob("[a-z]*.py"))
    return [path.stem for path in files if "\ndef main(" in path.read_text()]


def run_benchmarks() -> int:
    known = benchmark_names()
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    names = parser.parse_args().names or known
    if unknown := sorted(set(names) - set(known)):
        parser.error(f"no benchmark is named {unknown[0]}; there are {', '.join(known)}")
    failed = []
    # That variable would hold the baseline to an older processor's kernels.
    environment = {key: text for key, text in os.environ.items() if key != "OPENBLAS_CORETYPE"}
    for name in names:
        print(f"== {name}", flush=True)
        # A process each, so that none sees the memory, threads or caches of another.
        script = f"from benchmarks.{name} import main; main()"
        if subprocess.run([sys.executable, "-c", script], cwd=ROOT, env=environment).returncode:
            failed.append(name)
    if failed:
        print(f"failed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


sys.exit(run_benchmarks())
