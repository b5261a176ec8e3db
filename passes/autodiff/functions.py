"""Builds the functions and calls that the `differentiate` pass reads."""

import graphlib
from collections.abc import Callable, Mapping, Sequence

from mlir import ir

from rowcast.dialects import build as b
from rowcast.dialects import read
from rowcast.dialects.attributes import to_attribute
from rowcast.dialects.build.builder import Builder, current, inside
from rowcast.dialects.cursor import set_signature
from rowcast.dialects.read import Op
from rowcast.dialects.types import TensorType
from rowcast.support.errors import FormatError

GRADIENT_OF = "autodiff.gradient_of"
RULE = "autodiff.rule"
ARGUMENTS = "autodiff.arguments"

Body = Callable[[list[b.Tensor]], Sequence[b.Tensor]]
"""Builds a function's results. It may use its arguments and constants, and no other tensor."""
Rule = Callable[[list[b.Tensor], list[b.Tensor]], Mapping[int, b.Tensor]]
"""From the arguments and the gradients at the results, builds gradients by argument number."""


def value_and_gradient(
    name: str, body: Body, arguments: Sequence[b.Tensor], wanted: Sequence[int]
) -> tuple[list[b.Tensor], list[b.Tensor]]:
    """The results of `body`, and the gradients of the first at the `wanted` arguments."""
    types = [argument.type for argument in arguments]
    function, results = _define(name, types, body)
    declaration = _declare(f"{name}.gradient")
    gradients = [types[number] for number in wanted]
    set_signature(declaration, _in_mlir(types), _in_mlir(results + gradients))
    _annotate(declaration, GRADIENT_OF, function, wanted)
    values = _call(declaration, arguments)
    return values[: len(results)], values[len(results) :]


def with_rule(name: str, body: Body, rule: Rule, arguments: Sequence[b.Tensor]) -> list[b.Tensor]:
    """The results of `body`. Where `rule` gives an argument's gradient, none is derived."""
    types = [argument.type for argument in arguments]
    function, results = _define(name, types, body)
    stated: dict[int, b.Tensor] = {}

    def backward(values: list[b.Tensor]) -> list[b.Tensor]:
        stated.update(rule(values[: len(types)], values[len(types) :]))
        return list(stated.values())

    gradients, _ = _define(f"{name}.backward", types + results, backward)
    _annotate(function, RULE, gradients, list(stated))
    return _call(function, arguments)


def check_functions(functions: Mapping[str, Op]) -> None:
    """Refuses functions that the pass could not inline, as hand-written IR may hold."""
    uses = {}
    for name, function in functions.items():
        calls = (op for op in read.walk(function) if op.name == "func.call")
        uses[name] = [call.attributes["callee"].value for call in calls]
        if len(function.regions[0].blocks) != (GRADIENT_OF not in function.attributes):
            raise FormatError(f"@{name} must have either one block, or {GRADIENT_OF}")
        for role in {GRADIENT_OF, RULE}.intersection(function.attributes):
            other = str(read.attribute(function, role))
            if other not in functions or not _agree(function, role, functions[other]):
                raise FormatError(f"the {role} of @{name} names no function of a fitting type")
            uses[name].append(other)
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        raise FormatError(f"@{error.args[1][0]} calls itself, and cannot be inlined") from None


def _agree(function: Op, role: str, other: Op) -> bool:
    own, theirs = read.signature_of(function), read.signature_of(other)
    if ARGUMENTS not in function.attributes or GRADIENT_OF in other.attributes:
        return False
    numbers = function.attributes[ARGUMENTS]
    if not isinstance(numbers, ir.DenseI64ArrayAttr):
        return False
    inputs = own.inputs
    if not theirs.results or not all(0 <= number < len(inputs) for number in numbers):
        return False
    listed = [inputs[number] for number in numbers]
    if role == RULE:
        return bool((theirs.inputs, theirs.results) == (inputs + own.results, listed))
    return bool((inputs, own.results) == (theirs.inputs, theirs.results + listed))


def _declare(name: str) -> Op:
    """A private function at the start of the module under construction."""
    outer = current()
    module = outer.point.block.owner.operation
    while module.name != "builtin.module":
        module = module.parent
    body = read.body_of(module)
    # Numbered, as a module's functions must differ in name and layers need not.
    attributes = {"sym_name": f"{name}.{len(body.operations)}", "sym_visibility": "private"}
    builder = Builder(ir.InsertionPoint.at_block_begin(body), outer.location, outer)
    return builder.op("func.func", attributes=attributes, regions=1)


def _define(name: str, types: Sequence[TensorType], body: Body) -> tuple[Op, list[TensorType]]:
    function = _declare(name)
    with inside(function, types=_in_mlir(types)) as arguments:
        results = body(arguments)
        current().op("func.return", [b.value_of(result) for result in results])
    result_types = [result.type for result in results]
    set_signature(function, _in_mlir(types), _in_mlir(result_types))
    return function, result_types


def _in_mlir(types: Sequence[TensorType]) -> list[ir.Type]:
    return [tensor_type.to_mlir(current().context) for tensor_type in types]


def _annotate(function: Op, role: str, other: Op, arguments: Sequence[int]) -> None:
    function.attributes[role] = other.attributes["sym_name"]
    function.attributes[ARGUMENTS] = to_attribute(list(arguments), function.context)


def _call(function: Op, arguments: Sequence[b.Tensor]) -> list[b.Tensor]:
    callee = ir.FlatSymbolRefAttr.get(read.attribute(function, "sym_name"), function.context)
    results = read.signature_of(function).results
    call = current().op("func.call", list(map(b.value_of, arguments)), results, {"callee": callee})
    return [b.Tensor.of(result) for result in call.results]
