"""The `dsp` dialect: static tensors, with mhlo's names and meanings.

Each op is one `OpDef`. Its IRDL, its verifier, its evaluator and its documentation come from it.
"""

from rowcast.dialects.dsp import control, elementwise, indexing, movement, products, reductions
from rowcast.dialects.dsp.definition import Group, Kind, OpDef

__all__ = ["ELEMENTWISE", "OPS", "Group", "Kind", "OpDef", "irdl_text"]

OPS: dict[str, OpDef] = {
    f"dsp.{definition.name}": definition
    for family in (movement, elementwise, indexing, products, reductions, control)
    for definition in family.DEFINITIONS
}
"""Every op, by its name in the IR."""

ELEMENTWISE = frozenset(name for name, definition in OPS.items() if definition.is_elementwise)


def _irdl_operation(definition: OpDef) -> str:
    results = ("result",) if definition.has_result else ()
    lines = []
    for name in definition.operands + results:
        scalar = definition.scalars.get(name)
        constraint = f"irdl.is {scalar}" if scalar else 'irdl.base "!builtin.tensor"'
        lines.append(f"%{name} = {constraint}")
    lines += [f"%{name} = {kind.value}" for name, kind in definition.attributes.items()]
    for keyword, names in (("operands", definition.operands), ("results", results)):
        lines.append(f"irdl.{keyword}({', '.join(f'{name}: %{name}' for name in names)})")
    if definition.attributes:
        bindings = ", ".join(f'"{name}" = %{name}' for name in definition.attributes)
        lines.append(f"irdl.attributes {{{bindings}}}")
    body = "".join(f"    {line}\n" for line in lines)
    return f"  irdl.operation @{definition.name} {{\n{body}  }}\n"


def irdl_text() -> str:
    """The dialect, in the form that `irdl.load_dialects` registers."""
    return f"irdl.dialect @dsp {{\n{''.join(map(_irdl_operation, OPS.values()))}}}\n"
