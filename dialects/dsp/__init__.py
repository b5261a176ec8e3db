"""The `dsp` dialect: static tensors, with mhlo's names and meanings.

Each op is one `OpDef`. Its IRDL, its verifier, its evaluator and its documentation come from it.
"""

from rowcast.dialects import irdl
from rowcast.dialects.dsp import control, elementwise, indexing, movement, products, reductions
from rowcast.dialects.dsp.definition import AttributeKind, Group, OpDef

__all__ = ["ELEMENTWISE", "OPS", "AttributeKind", "Group", "OpDef", "irdl_text"]

OPS: dict[str, OpDef] = {
    f"dsp.{definition.name}": definition
    for family in (movement, elementwise, indexing, products, reductions, control)
    for definition in family.DEFINITIONS
}
"""Every op, by its name in the IR."""

ELEMENTWISE = frozenset(name for name, definition in OPS.items() if definition.is_elementwise)


def _irdl_operation(definition: OpDef) -> str:
    operands = {name: name for name in definition.operands}
    results = {"result": "result"} if definition.has_result else {}
    constraints = dict.fromkeys([*operands, *results], 'irdl.base "!builtin.tensor"')
    constraints |= {name: f"irdl.is {scalar}" for name, scalar in definition.scalars.items()}
    constraints |= {name: kind.value for name, kind in definition.attributes.items()}
    return irdl.operation(definition.name, constraints, operands, results, definition.attributes)


def irdl_text() -> str:
    """The dialect, in the form that `irdl.load_dialects` registers."""
    return irdl.dialect("dsp", map(_irdl_operation, OPS.values()))
