"""Spells dialects in IRDL, the form in which MLIR registers them at run time."""

from collections.abc import Container, Iterable, Mapping


def operation(
    name: str,
    constraints: Mapping[str, str],
    operands: Mapping[str, str],
    results: Mapping[str, str],
    attributes: Iterable[str] = (),
    variadic: Container[str] = (),
    has_region: bool = False,
) -> str:
    """Operands and results name their constraints, and an attribute has the one of its own name.

    All that share a constraint must have the very same type.
    """
    lines = [f"%{key} = {constraint}" for key, constraint in constraints.items()]
    for keyword, values in (("operands", operands), ("results", results)):
        entries = (f"{key}: {'variadic ' * (key in variadic)}%{values[key]}" for key in values)
        lines.append(f"irdl.{keyword}({', '.join(entries)})")
    if has_region:
        lines += ["%body = irdl.region with size 1", "irdl.regions(body: %body)"]
    if bindings := ", ".join(f'"{key}" = %{key}' for key in attributes):
        lines.append(f"irdl.attributes {{{bindings}}}")
    body = "".join(f"    {line}\n" for line in lines)
    return f"  irdl.operation @{name} {{\n{body}  }}\n"


def dialect(name: str, operations: Iterable[str]) -> str:
    return f"irdl.dialect @{name} {{\n{''.join(operations)}}}\n"
