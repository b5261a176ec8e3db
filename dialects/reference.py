"""The manual's page on the `dsp` dialect, made from the ops' declarations."""

from rowcast.dialects.dsp import OPS, Group, OpDef
from rowcast.dialects.types import ElementType

_INTRODUCTION = """\
# The `dsp` dialect

Every front end gives one `func.func @main` in this dialect, and the [graph passes](../lowering.md)
work on it. Its ops have mhlo's names and meanings, cut down so that the lowering stays small.
`make docs` writes this page from the declarations in `dialects/dsp/`.

```mlir
%1 = "dsp.transpose"(%0) {{permutation = array<i64: 1, 0>}}
    : (tensor<2x3xf32>) -> tensor<3x2xf32> loc("dense/Transpose")
```

- **Shapes** are static. Rank 0 and size 0 are legal. The operands of an elementwise op have the
  result's shape.
- **Element types** are {types}.
  The pass `emulate-64-bit` leaves none of 64 bits.
- **`i4` and `ui4`** are storage types. Only a constant makes them, no port, loop or branch passes
  them on, and only these ops read them:
  {packed}.
  The pass `widen-sub-byte` gives each element a byte.
- **Attributes** are `i64`, `array<i64>` or strings. An op's **location** names its source layer.
- **Control flow** is upstream `scf.for` (an `i32` counter, from 0 by 1 to a constant), `scf.while`
  (whose condition hands its arguments on unchanged) and `scf.if`, on tensors. Regions may use
  outer values, and nest at most 100 deep.
- **Ports** are attributes on the arguments and results of `@main`: `dsp.name`, and `dsp.host_type`
  where the model's 64-bit type is stored in another. With `dsp.split`, the port's last axis holds
  the two words of each element.
- **State** is an argument with a `dsp.initial` value, and one result whose `dsp.updates` names it.

IRDL registers the ops with MLIR, which checks their operands and attributes. Each op's shape
rule is checked when it is built and after every pass, as are the rules above. `rowcast opt FILE`
runs all of these checks.
"""


def _row(definition: OpDef) -> str:
    attributes = ", ".join(f"`{name}`" for name in definition.attributes)
    signature = f"`{definition.name}({', '.join(definition.operands)})`"
    return f"| {signature} | {attributes} | {definition.summary.replace(' * ', ' · ')} |"


def render() -> str:
    types = ", ".join(f"`{element}`" for element in ElementType)
    packed = ", ".join(f"`{op.name}`" for op in OPS.values() if op.takes_packed)
    lines = [_INTRODUCTION.format(types=types, packed=packed)]
    for group in Group:
        lines += [f"## {group.value}", "", "| op | attributes | result |", "|---|---|---|"]
        lines += [_row(definition) for definition in OPS.values() if definition.group is group]
        lines.append("")
    return "\n".join(lines)
