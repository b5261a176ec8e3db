"""Generates a kernel's loops: the row-broadcast algorithm, for any nest and mapping.

    for each block of results:              the parallel loops
        accumulators = bias
        for each step:                      the reduced loops
            accumulators += term            a broadcast, a load and a multiply-add
        store epilogue(accumulators)

Each loop runs its whole blocks, and then a shorter copy of its body for the rest.
"""

from collections.abc import Callable, Sequence
from itertools import groupby, islice
from math import prod

from rowcast.dialects.read import Value
from rowcast.passes.vectorize.accumulators import Accumulators
from rowcast.passes.vectorize.reduction import reduction_of
from rowcast.passes.vectorize.region import Hoist, Place, Region
from rowcast.passes.vectorize.unit import Total, Unit
from rowcast.passes.vectorize.values import Values

# For how many steps, and for how many results, a loaded value is kept for another use.
_STEPS_REMEMBERED, _RESULTS_REMEMBERED = 1, 4

LoopBody = Callable[[Region, Place, list[Total]], list[Total]]


class Generator:
    """While loops are open, a `Place` holds the extent of the whole block in its counts."""

    def __init__(self, unit: Unit, spare_registers: int) -> None:
        self.unit, self.nest, self.mapping = unit, unit.nest, unit.nest.mapped
        self.spare_registers = spare_registers
        reduction = reduction_of(self.nest)
        self.accumulators = Accumulators(unit, reduction) if reduction else None
        self.values, self.epilogue = Values(unit), Values(unit.after_folding())

    def generate(self, region: Region) -> None:
        loops = len(self.nest.extents)
        self._loops(
            region, self.nest.parallel_loops, Place((0,) * loops, (1,) * loops), [], self._block
        )

    def _trips(self, loop: int) -> tuple[int, int]:
        """The whole blocks of a loop, and the iterations left over."""
        return divmod(self.nest.extents[loop], self.mapping.lanes[loop] * self.mapping.block[loop])

    def _is_rolled(self, loops: Sequence[int]) -> bool:
        return any(self._trips(loop)[0] > 1 for loop in loops)

    def _outermost_first(self, loops: Sequence[int]) -> Sequence[int]:
        """The longest loop goes innermost, where it is pipelined."""
        return sorted(loops, key=self._trips)

    def _stored_order(self, loops: Sequence[int]) -> Sequence[int]:
        """By default a block's results are finished in the order in which they were summed."""
        return loops

    def _loops(
        self,
        region: Region,
        loops: Sequence[int],
        block: Place,
        totals: list[Total],
        body: LoopBody,
    ) -> list[Total]:
        """Open these loops around `body`."""
        if not loops:
            return body(region, block, totals)
        loop, *inner = self._outermost_first(loops)
        trips, rest = self._trips(loop)
        size = self.mapping.lanes[loop] * self.mapping.block[loop]
        whole = block.along(loop, 0, size)
        if trips == 1:
            totals = self._loops(region, inner, whole, totals, body)
        elif trips:
            below = [*inner, *(self.nest.reduced_loops if loop < self.nest.parallel else ())]

            def trip(inside: Region, _: Place, carried: list[Total]) -> list[Total]:
                if self._is_rolled(below):
                    inside.hoist = None
                return self._loops(inside, inner, whole, carried, body)

            totals = self._loop(region, loop, whole, totals, trip)
        if rest:
            totals = self._loops(region, inner, block.along(loop, trips * size, rest), totals, body)
        return totals

    def _loop(
        self, region: Region, loop: int, block: Place, totals: list[Total], body: LoopBody
    ) -> list[Total]:
        """An `scf.for` that carries the totals, and a pointer for each operand that moves."""
        steps = {
            operand: step
            for operand in range(len(self.nest.operands))
            if (step := self.nest.bytes_along(operand, loop, block.counts[loop]))
            and (loop < self.nest.parallel or operand < len(self.nest.operands) - 1)
        }
        carried = [region.pointers[operand].value for operand in steps]
        carried += [value for total in totals for value in total]
        op, cursor, (_, *arguments) = region.cursor.loop(self._trips(loop)[0], carried)

        pointers = list(region.pointers)
        for (operand, step), value in zip(steps.items(), arguments, strict=False):
            pointers[operand] = pointers[operand].stepped(value, step)
        before = Region(region.cursor.before(op), region.pointers)
        inside = Region(cursor, tuple(pointers), Hoist(before, loop, self.spare_registers))

        def regrouped(values: Sequence[Value]) -> list[Total]:
            rest = iter(values[len(steps) :])
            return [tuple(islice(rest, len(total))) for total in totals]

        results = body(inside, block, regrouped(arguments))
        moved = [cursor.moved(pointers[operand].value, step) for operand, step in steps.items()]
        cursor.op("scf.yield", [*moved, *(value for total in results for value in total)])
        return regrouped(list(op.results))

    def _block(self, region: Region, block: Place, _: list[Total]) -> list[Total]:
        # The block's smaller side goes fastest: its values are the ones that stay in registers.
        loops = sorted(self.nest.parallel_loops, key=lambda loop: -self.mapping.block[loop])
        results = self.values.places(block, loops, block)
        totals = self._reduce(region, block, results) if self.accumulators else {}
        region = region.fresh(_RESULTS_REMEMBERED)
        for place in self.epilogue.places(block, self._stored_order(loops), block):
            known = self.accumulators.finish(region, totals, place) if self.accumulators else {}
            self.epilogue.store_result(region, place, known)
            region.tick()
        return []

    def _reduce(
        self, region: Region, block: Place, results: list[Place]
    ) -> dict[Place, list[Total]]:
        """Run the reduced loops, and give the partial totals of each vector of results."""
        accumulators, nest, values = self.accumulators, self.nest, self.values
        assert accumulators
        reduction, bias = accumulators.reduction, accumulators.bias
        unrolled = prod(self.mapping.block[nest.parallel :])
        chains = reduction.chains(self.unit.isa, len(results), unrolled)

        region = region.fresh(_RESULTS_REMEMBERED)
        totals: list[Total] = []
        for place in results:
            totals.append(() if bias is None else (values.of(region, bias, place, {}),))
            totals += [()] * (chains - 1)
        if self._is_rolled(nest.reduced_loops):
            totals = [accumulators.filled(region, total) for total in totals]

        def steps(inside: Region, span: Place, carried: list[Total]) -> list[Total]:
            inside, carried = inside.fresh(_STEPS_REMEMBERED), list(carried)
            order = self._step_order()
            each = zip(*(values.places(span, order, result) for result in results), strict=True)
            if reduction.scale is not None:
                return self._scaled_steps(inside, list(each), carried, reduction.scale)
            for number, places in enumerate(each):
                slots = slice(number % chains, None, chains)
                carried[slots] = self._step(inside, places, carried[slots])
            return carried

        totals = self._loops(region, nest.reduced_loops, block, totals, steps)
        return {place: totals[at * chains : (at + 1) * chains] for at, place in enumerate(results)}

    def _step(self, region: Region, places: Sequence[Place], totals: list[Total]) -> list[Total]:
        """One step of each accumulator."""
        assert self.accumulators
        inputs, advanced = self.accumulators.reduction.inputs, []
        for total, place in zip(totals, places, strict=True):
            factors = [self.values.of(region, node, place, {}) for node in inputs]
            advanced.append(self.accumulators.step(region, total, factors, place))
        region.tick()
        return advanced

    def _scaled_steps(
        self, region: Region, steps: list[tuple[Place, ...]], totals: list[Total], scale: int
    ) -> list[Total]:
        """The terms that share a scale are summed first."""
        assert self.accumulators
        loops = self.nest.varies[scale]
        for _, run in groupby(steps, lambda places: [places[0].starts[loop] for loop in loops]):
            first, *others = run
            partial = self._step(region, first, [()] * len(totals))
            for places in others:
                partial = self._step(region, places, partial)
            totals = [
                self.accumulators.step(
                    region, total, [*part, self.values.of(region, scale, at, {})], at
                )
                for total, part, at in zip(totals, partial, first, strict=True)
            ]
        return totals

    def _step_order(self) -> list[int]:
        """A reduced loop that reads what its neighbour in the block has just read goes fastest."""
        nest, mapping = self.nest, self.mapping

        def overlaps(loop: int) -> bool:
            return any(
                not access.packed
                and mapping.block[other] > 1
                and access.strides[loop] * mapping.lanes[loop]
                == access.strides[other] * mapping.lanes[other]
                != 0
                for access in nest.operands
                for other in nest.parallel_loops
            )

        return sorted(nest.reduced_loops, key=overlaps)
