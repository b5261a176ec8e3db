"""Writes a nest's reads, arithmetic and store, at the place that the loop counters name."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from rowcast.dialects.types import Array, DType
from rowcast.passes.plan.body import identity
from rowcast.passes.plan.nest import Nest
from rowcast.passes.vectorize.arithmetic import Arithmetic
from rowcast.passes.vectorize.reduction import Reduction
from rowcast.targets.opencl.lowering.instructions import OpenClInstructions, Term
from rowcast.targets.opencl.lowering.source import Source, counter_of, vector_of

# fp16 moves as its bits, and is converted in private memory. PoCL's `vload_half8` faults on an
# address that is not a multiple of 16, though OpenCL asks only for an even one.
# fmt: off
_STORED = {
    "float32": "float", "float16": "ushort", "bool": "uchar", "int32": "int", "uint32": "uint",
    "int16": "short", "uint16": "ushort", "int8": "char", "uint8": "uchar",
}
# fmt: on


def kind_for(dtype: DType) -> str:
    return "f" if dtype.kind == "f" else "u" if dtype.name == "uint32" else "i"


def kernel_head(name: str, nest: Nest) -> str:
    """Each operand is a buffer, and the element at which the operand starts in it."""
    last = len(nest.operands) - 1
    parameters = (
        f"global {'const ' * (at < last)}{_STORED[access.dtype.name]} *p{at}, long at{at}"
        for at, access in enumerate(nest.operands)
    )
    return f"kernel void {name}(\n        " + ",\n        ".join(parameters) + ")"


@dataclass(frozen=True)
class Lanes:
    """`width` iterations of the loop `along`, side by side in a vector."""

    source: Source
    nest: Nest
    along: int | None = None
    width: int = 1

    @cached_property
    def issue(self) -> OpenClInstructions:
        return OpenClInstructions(self.source, self.width)

    @property
    def arithmetic(self) -> Arithmetic[Term]:
        return Arithmetic(self.issue)

    def value(self, root: int, known: Mapping[int, Term]) -> Term:
        """A node of the body, given its accumulation if it needs that."""
        body, terms = self.nest.body, dict(known)
        for at in self.nest.needed_by(root):
            node = body[at]
            if at in terms:
                continue
            if node.op == "constant":
                terms[at] = self.arithmetic.constant(node.value)
            elif node.op == "read":
                lanes = self._load(node.operand)
                terms[at] = self.arithmetic.to_mask(lanes) if node.dtype.kind == "b" else lanes
            elif node.op == "lookup":
                terms[at] = self._lookup(node.table, terms[node.args[0]])
            else:
                types = [body[arg].dtype for arg in node.args]
                args = [terms[arg] for arg in node.args]
                terms[at] = self.arithmetic.apply(node, types, args, last=at == len(body) - 1)
        return terms[root]

    def declare_total(self, name: str, reduction: Reduction) -> Term:
        kind = kind_for(reduction.dtype)
        start = self.arithmetic.constant(identity(reduction.kind, reduction.dtype).value)
        self.source.line(f"{self.issue.type_of(kind)} {name} = {self.issue.spelled(start, kind)};")
        return Term(name, kind)

    def accumulate(self, total: Term, reduction: Reduction, *inputs: Term) -> None:
        """Take in one term, or the product of two factors. By default they are the nest's own."""
        is_own = not inputs
        inputs = inputs or tuple(self.value(node, {}) for node in reduction.inputs)
        if is_own and reduction.scale is not None:
            product = self.arithmetic.combine("multiply", reduction.dtype, *inputs)
            inputs = product, self.value(reduction.scale, {})
        if len(inputs) == 2:
            result = self.arithmetic.multiply_add(reduction.dtype, total, *inputs)
        else:
            result = self.arithmetic.combine(reduction.kind, reduction.dtype, total, *inputs)
        self.source.line(f"{total.text} = {self.issue.spelled(result, total.kind)};")

    def finish(self, total: Term | None = None) -> None:
        """Compute the fused tail, and store the result."""
        nest, dtype = self.nest, self.nest.output.dtype
        known = {} if total is None or nest.accumulation is None else {nest.accumulation: total}
        result = self.value(len(nest.body) - 1, known)
        if dtype.kind == "b":
            result = self.arithmetic.from_mask(result)
        value = self.issue.spelled(result, kind_for(dtype))
        if dtype.name == "float16":
            value = self.issue.half_bits(value)
        elif dtype.itemsize < 4:
            value = f"convert_{vector_of(_STORED[dtype.name], self.width)}_sat({value})"
        operand = len(nest.operands) - 1
        index, stride = self._index(operand), self._stride(operand)
        if stride == 1 or self.width == 1:
            self._store(value, index, self.width)
            return
        for lane in range(self.width):
            self._store(f"({value}).s{lane}", f"{index} + {lane * stride}", 1)

    def _lookup(self, table: Array, index: Term) -> Term:
        kind = self.issue.type_of("i")
        at = self.source.let(kind, f"{self.issue.spelled(index, 'i')} & {len(table) - 1}")
        name = f"table_for_{at}"
        self.source.line(f"const int {name}[] = {{{', '.join(map(str, table))}}};")
        lanes = [at] if self.width == 1 else [f"{at}.s{lane:x}" for lane in range(self.width)]
        return self.issue.let("i", f"({kind})({', '.join(f'{name}[{lane}]' for lane in lanes)})")

    def _store(self, value: str, index: str, width: int) -> None:
        pointer = f"p{len(self.nest.operands) - 1}"
        if width > 1:
            self.source.line(f"vstore{width}({value}, 0, {pointer} + {index});")
        else:
            self.source.line(f"{pointer}[{index}] = {value};")

    def _load(self, operand: int) -> Term:
        dtype = self.nest.operands[operand].dtype
        kind, stored = kind_for(dtype), vector_of(_STORED[dtype.name], self.width)
        elements = self._elements(operand, stored)
        if dtype.name == "float16":
            return self.issue.from_half_bits(self.source.let(stored, elements))
        if dtype.itemsize < 4:
            elements = f"convert_{self.issue.type_of(kind)}({elements})"
        return self.issue.let(kind, elements)

    def _elements(self, operand: int, stored: str) -> str:
        """One for each lane, in the type that they have in memory."""
        index, stride = self._index(operand), self._stride(operand)
        if self.width == 1 or stride == 0:
            return f"({stored})(p{operand}[{index}])"
        if stride == 1:
            return f"vload{self.width}(0, p{operand} + {index})"
        first = self.source.let("long", index)
        places = (f"p{operand}[{first} + {lane * stride}]" for lane in range(self.width))
        return f"({stored})({', '.join(places)})"

    def _stride(self, operand: int) -> int:
        return 0 if self.along is None else self.nest.operands[operand].strides[self.along]

    def _index(self, operand: int) -> str:
        access = self.nest.operands[operand]
        terms = [
            counter_of(loop) + (f" * {stride}" if stride != 1 else "")
            for loop, stride in enumerate(access.strides)
            if stride and self.nest.extents[loop] > 1
        ]
        if lookup := access.lookup:
            terms.append(f"p{lookup.operand}[{self._index(lookup.operand)}] * {lookup.stride}")
        return f"({' + '.join([f'at{operand}', *terms])})"
