"""The list of supported HLO instructions, and its page in the docs."""

from rowcast.frontends.tensorflow.hlo.translator import COMPLEX_RULES, RULES
from rowcast.reports.table import markdown_table

_INTRODUCTION = """# TensorFlow operators

<!-- Generated from the HLO rules. `make docs` rewrites it. -->

A [TensorFlow](../importing.md) operator compiles if XLA lowers it to these HLO instructions.
"""


def supported_operators() -> list[str]:
    """The only custom calls that compile are our own markers."""
    return sorted({*RULES, *COMPLEX_RULES} - {"custom-call"})


def render() -> str:
    rows = [
        [f"`{name}`", "yes" if name in RULES else "", "yes" if name in COMPLEX_RULES else ""]
        for name in supported_operators()
    ]
    table = markdown_table(["instruction", "on real values", "on complex values"], rows)
    return f"{_INTRODUCTION}\n{table}\n"
