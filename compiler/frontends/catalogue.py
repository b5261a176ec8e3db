"""The operators that each front end imports, for `rowcast ops` and for the manual."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass

from rowcast.reports.table import markdown_table

Remarks = dict[str, str]
"""For each operator, what users must know of it, or nothing."""
_PAGE_WIDTH = 100


@dataclass(frozen=True)
class Catalogue:
    title: str
    introduction: str
    supported: Callable[[], Remarks]
    refused: Callable[[], Remarks] = dict

    def page(self) -> str:
        """Its page in docs/reference/."""
        supported, refused = self.supported(), self.refused()
        plain = ", ".join(name for name, remark in supported.items() if not remark)
        parts = [
            f"# {self.title} operators",
            "<!-- Generated from the front end's tables; `make docs` rewrites it. -->",
            textwrap.fill(f"{len(supported)} operators compile. {self.introduction}", _PAGE_WIDTH),
        ]
        if plain:
            parts += [
                "## Without conditions",
                textwrap.fill(f"{plain}.", _PAGE_WIDTH, break_on_hyphens=False),
            ]
        parts += ["## With a remark", _grouped("remark", supported)]
        if refused:
            parts += ["## Refused", _grouped("each of these", refused)]
        return "\n\n".join(parts) + "\n"


def _grouped(heading: str, remarks: Remarks) -> str:
    groups: dict[str, list[str]] = {}
    for name, remark in remarks.items():
        groups.setdefault(remark, []).append(name)
    rows = [[", ".join(names), remark] for remark, names in groups.items() if remark]
    return markdown_table(["operators", heading], rows)


def _onnx() -> Remarks:
    from rowcast.frontends.onnx.support import supported_operators

    return supported_operators()


def _refused_by_onnx() -> Remarks:
    from rowcast.frontends.onnx.support import refused_operators

    return refused_operators()


def _hlo() -> Remarks:
    """The only custom calls that compile are our own markers."""
    from rowcast.frontends.tensorflow.hlo.translator import COMPLEX_RULES, RULES

    def remark(name: str) -> str:
        if name not in COMPLEX_RULES:
            return "on real values only"
        return "" if name in RULES else "on complex values only"

    return {name: remark(name) for name in sorted({*RULES, *COMPLEX_RULES} - {"custom-call"})}


def _tflite() -> Remarks:
    from rowcast.frontends.tflite.model import custom
    from rowcast.frontends.tflite.node import EXACT, EXACT16, MOVES, REAL
    from rowcast.frontends.tflite.operators.comparisons import DIRECTIONS
    from rowcast.frontends.tflite.scales import UNSCALED

    def remark(name: str) -> str:
        if name.startswith(custom("")):
            return "custom"
        if name in EXACT16:
            return "integer, also in int16"
        if name in EXACT or name in DIRECTIONS:
            return "integer"
        return "stored" if name in MOVES or name in UNSCALED else "through fp32"

    return {name: remark(name) for name in sorted({*MOVES, *REAL})}


CATALOGUES = {
    "onnx": Catalogue(
        "ONNX",
        "Each has the meaning of its own version. *Constant* means known at compile time: a "
        "weight, arithmetic on shapes, or an input that `--const` pins. "
        "[Importing](../importing.md#onnx) has the rules that hold for all of them.",
        _onnx,
        _refused_by_onnx,
    ),
    "tensorflow": Catalogue(
        "TensorFlow",
        "These are instructions of XLA's HLO. A [TensorFlow](../importing.md#tensorflow) operator "
        "compiles if XLA lowers it to them.",
        _hlo,
    ),
    "tflite": Catalogue(
        "TFLite",
        "The remark says in which of [three ways](../importing.md#tflite) an operator treats "
        "quantised tensors.",
        _tflite,
    ),
}
