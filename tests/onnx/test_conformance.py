"""A sample of the standard's node tests, through the whole compiler."""

import subprocess
import sys


def test_a_sample_of_the_node_tests(shared):
    command = [
        sys.executable,
        shared / "tools/scoreboard.py",
        "conformance",
        "--every=83",
        "--min=0.85",
    ]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
