"""Products and convolutions, a tile of results for each work-group.

    for each slice of the depth:
        copy the slice of both factors to local memory     a convolution gathers its patches here
        for each step of the slice:
            sums[row] += left[row][step] * right[step][8 columns]
    store the fused tail of the sums

That is the row-broadcast product again. Rows, columns and depth may each be several loops.
"""

from dataclasses import dataclass
from math import prod

from rowcast.passes.plan.nest import Nest
from rowcast.passes.vectorize.reduction import Reduction, reduction_of
from rowcast.support.integers import ceil_div, power_of_two_from, round_up
from rowcast.targets.opencl.lowering.body import Lanes, kernel_head, kind_for
from rowcast.targets.opencl.lowering.instructions import ELEMENTS, Term
from rowcast.targets.opencl.lowering.source import Kernel, Source, widest_dividing

# One work-item's block of results, and the most items of a group along rows and columns.
_ROWS, _COLUMNS = 8, 8
_ITEMS_DOWN, _ITEMS_ACROSS = 8, 8
# Two tiles of 64 by 48 words fit the 32 KiB of local memory that every device has.
_DEEPEST_SLICE = 48
_FEWEST_ROWS, _FEWEST_COLUMNS, _LEAST_DEPTH = 8, 4, 8


@dataclass(frozen=True)
class Side:
    """Some loops, taken as one."""

    loops: tuple[int, ...]
    size: int


@dataclass(frozen=True)
class Product:
    nest: Nest
    reduction: Reduction
    left: int
    right: int
    """The nodes of the two factors. The right one changes along the fastest loop of results."""
    batch: Side
    rows: Side
    columns: Side
    depth: Side


def product_of(nest: Nest) -> Product | None:
    """The nest as a matrix product, if it is one in which tiles are read often enough."""
    reduction = reduction_of(nest)
    if reduction is None or len(reduction.inputs) != 2 or reduction.scale or not nest.parallel:
        return None
    left, right = sorted(reduction.inputs, key=lambda at: nest.parallel - 1 in nest.varies[at])

    def side(loops: list[int]) -> Side:
        return Side(tuple(loops), prod(nest.extents[loop] for loop in loops))

    rows, columns = (
        side([loop for loop in nest.parallel_loops if loop in own and loop not in other])
        for own, other in (
            (nest.varies[left], nest.varies[right]),
            (nest.varies[right], nest.varies[left]),
        )
    )
    batch = side([loop for loop in nest.parallel_loops if loop not in rows.loops + columns.loops])
    depth = side(list(nest.reduced_loops))
    if rows.size < _FEWEST_ROWS or columns.size < _FEWEST_COLUMNS or depth.size < _LEAST_DEPTH:
        return None
    return Product(nest, reduction, left, right, batch, rows, columns, depth)


def tiled_kernel(name: str, product: Product) -> Kernel:
    return _Writer(product).write(name)


class _Writer:
    def __init__(self, product: Product) -> None:
        self.product, self.nest, self.source = product, product.nest, Source()
        self.kind = kind_for(product.reduction.dtype)
        self.down = min(_ITEMS_DOWN, power_of_two_from(ceil_div(product.rows.size, _ROWS)))
        self.across = min(
            _ITEMS_ACROSS, power_of_two_from(ceil_div(product.columns.size, _COLUMNS))
        )
        self.height, self.breadth = self.down * _ROWS, self.across * _COLUMNS
        self.along_depth, self.along_columns = map(self._lanes, (product.depth, product.columns))
        slices = ceil_div(product.depth.size, _DEEPEST_SLICE)
        even = round_up(ceil_div(product.depth.size, slices), self.along_depth.width)
        self.slice = 32 if product.depth.size % even and product.depth.size % 32 == 0 else even

    def write(self, name: str) -> Kernel:
        source, product, element = self.source, self.product, ELEMENTS[self.kind]
        with source.block(kernel_head(name, self.nest)):
            source.line(f"local {element} left[{self.height}][{self.slice}];")
            source.line(f"local {element} right[{self.slice}][{self.breadth}];")
            source.let("uint", "get_local_id(0)", "x")
            source.let("uint", "get_local_id(1)", "y")
            source.let("uint", f"get_group_id(0) * {self.breadth}", "first_column")
            source.let("uint", f"get_group_id(1) * {self.height}", "first_row")
            self._enter(product.batch, "batch", "get_group_id(2)")
            source.line(f"{element}{_COLUMNS} sums[{_ROWS}];")
            with source.loop("r", _ROWS, unroll=True):
                source.line("sums[r] = 0;")
            with source.loop("slice", product.depth.size, step=self.slice):
                self._copy_left()
                self._copy_right()
                source.line("barrier(CLK_LOCAL_MEM_FENCE);")
                self._multiply()
                source.line("barrier(CLK_LOCAL_MEM_FENCE);")
            self._store()
        grid = (
            ceil_div(product.columns.size, self.breadth) * self.across,
            ceil_div(product.rows.size, self.height) * self.down,
            product.batch.size,
        )
        return Kernel(source.text(), grid, (self.across, self.down, 1))

    def _lanes(self, side: Side) -> Lanes:
        fastest = side.loops[-1]
        return Lanes(self.source, self.nest, fastest, widest_dividing(self.nest.extents[fastest]))

    def _enter(self, side: Side, name: str, position: str) -> None:
        if side.loops:
            self.source.unravel(
                self.source.let("uint", position, name), side.loops, self.nest.extents
            )

    def _copy_left(self) -> None:
        """Rows past the end repeat the last. Their sums are never stored."""
        source, product, lanes = self.source, self.product, self.along_depth
        with source.loop("r", self.height, "y", self.down):
            self._enter(product.rows, "row", f"min(first_row + r, {product.rows.size - 1}u)")
            with source.loop("k", self.slice, f"x * {lanes.width}", self.across * lanes.width):
                self._copy(lanes, product.left, "left[r][k]")

    def _copy_right(self) -> None:
        source, product, lanes = self.source, self.product, self.along_columns
        with source.loop("c", self.breadth, f"x * {lanes.width}", self.across * lanes.width):
            last = product.columns.size - lanes.width
            self._enter(product.columns, "column", f"min(first_column + c, {last}u)")
            with source.loop("k", self.slice, "y", self.down):
                self._copy(lanes, product.right, "right[k][c]")

    def _copy(self, lanes: Lanes, factor: int, target: str) -> None:
        depth = self.product.depth
        if depth.size % self.slice:
            self.source.line(f"if (slice + k >= {depth.size}) break;")
        self._enter(depth, "step", "slice + k")
        value = lanes.issue.spelled(lanes.value(factor, {}), self.kind)
        wide = f"vstore{lanes.width}({value}, 0, &{target});"
        self.source.line(wide if lanes.width > 1 else f"{target} = {value};")

    def _multiply(self) -> None:
        """The loop counts the item's own vectors. PoCL would run a loop that is the same for all
        items in lockstep, with the sums in memory, at a quarter of the speed.
        """
        source, depth = self.source, self.product.depth.size
        lanes, element = Lanes(source, self.nest, width=_COLUMNS), ELEMENTS[self.kind]
        steps = f"min({self.slice}, {depth} - slice)" if depth % self.slice else self.slice
        with source.loop("at", f"{steps} * {self.across}", "x", self.across):
            source.let("uint", f"(uint)at / {self.across}", "k")
            row = lanes.issue.let(self.kind, f"vload{_COLUMNS}(at, (local {element} *)right)")
            with source.loop("r", _ROWS, unroll=True):
                spread = f"({lanes.issue.type_of(self.kind)})left[y * {_ROWS} + r][k]"
                factors = lanes.issue.let(self.kind, spread), row
                lanes.accumulate(Term("sums[r]", self.kind), self.product.reduction, *factors)

    def _store(self) -> None:
        source, product, lanes = self.source, self.product, self.along_columns
        source.line(f"{ELEMENTS[self.kind]} done[{_ROWS}][{_COLUMNS}];")
        with source.loop("r", _ROWS, unroll=True):
            source.line(f"vstore{_COLUMNS}(sums[r], 0, done[r]);")
        with source.loop("r", _ROWS), source.loop("c", _COLUMNS, step=lanes.width):
            self._enter(product.rows, "row", f"first_row + y * {_ROWS} + r")
            self._enter(product.columns, "column", f"first_column + x * {_COLUMNS} + c")
            with source.block(f"if (row < {product.rows.size} && column < {product.columns.size})"):
                total = f"vload{lanes.width}(0, &done[r][c])" if lanes.width > 1 else "done[r][c]"
                lanes.finish(lanes.issue.let(self.kind, total))
