"""The price of a mapping, which is all that the search asks of a target."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from rowcast.passes.plan.nest import Mapping, Nest


class CostModel(ABC):
    """For one nest. It only ranks choices and times prefetches: no reported count comes from it.

    `packable` says which operands are constants that may be stored in lane order.
    """

    has_few_registers = False
    """Whether the first side of a block leaves little for the rest, so that each must be tried."""

    def __init__(self, nest: Nest, packable: Sequence[bool], widths: Sequence[int]) -> None:
        self.nest = nest
        self.packable = packable or [False] * len(nest.operands)
        self.widths = widths
        """The numbers of lanes that a vector may have, the register's own first."""

    @abstractmethod
    def can_build(self, mapping: Mapping) -> bool:
        """Whether these lanes are worth generating code for."""

    @abstractmethod
    def cycles(self, mapping: Mapping, extents: Sequence[int] | None = None) -> float:
        """The running time, for the nest's own extents or for those of a tile."""

    @abstractmethod
    def cost(self, mapping: Mapping) -> float:
        """The running time with the price of code and constants; infinite if it does not fit."""

    @abstractmethod
    def bound(self, mapping: Mapping) -> float:
        """About the least cost of any register block on these lanes."""

    def required_lanes(self) -> dict[int, int] | None:
        """The width of each loop in the lanes, if the nest's instructions allow only one way."""
        return None

    def table_bytes(self, mapping: Mapping) -> int:
        """About how much memory the kernel's index vectors and masks take."""
        return 0
