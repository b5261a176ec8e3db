"""Spells dialects in IRDL, the form in which MLIR registers them at run time."""

from collections.abc import Iterable, Mapping


def operation(
    name: str,
    constraints: Mapping[str, str],
    operands: Mapping[str, str],
    results: Mapping[str, str],
    attributes: Iterable[str] = (),
) -> str:
    """Operands and results name their constraints, and an attribute has the one of its own name.

    All that share a constraint must have the very same type.
    """
    lines = [f"%{key} = {constraint}" for key, constraint in constraints.items()]
    for keyword, values in (("operands", operands), ("results", results)):
        lines.append(f"irdl.{keyword}({', '.join(f'{key}: %{values[key]}' for key in values)})")
    if bindings := ", ".join(f'"{key}" = %{key}' for key in attributes):
        lines.append(f"irdl.attributes {{{bindings}}}")
    body = "".join(f"    {line}\n" for line in lines)
    return f"  irdl.operation @{name} {{\n{body}  }}\n"


def dialect(name: str, operations: Iterable[str]) -> str:
    return f"irdl.dialect @{name} {{\n{''.join(operations)}}}\n"
