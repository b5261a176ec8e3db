"""What a count of cycles means at a clock, and for a frame of some duration."""

from dataclasses import dataclass

from rowcast.reports.table import percent


@dataclass(frozen=True)
class Timing:
    clock: int | None = None
    """In hertz."""
    frame: float | None = None
    """The seconds of signal that one call advances by."""

    def figures(self, count: float, unit: str) -> dict[str, float | str]:
        """Those that are known, for one call. An instruction is taken for a cycle."""
        found: dict[str, float | str] = {}
        if self.clock:
            found["milliseconds"] = count / self.clock * 1e3
        if self.frame:
            found["mcps"] = count / self.frame / 1e6
        if self.clock and self.frame:
            found["real_time_factor"] = count / self.clock / self.frame
        return found | {"timed_from": unit} if found else {}

    def lines(self, count: float, unit: str, call: str = "a call") -> list[str]:
        figures = self.figures(count, unit)
        parts = (
            [f"{figures['milliseconds']:.4g} ms at {self.clock / 1e6:g} MHz"] if self.clock else []
        )
        if self.frame:
            parts.append(f"{figures['mcps']:.4g} MCPS for frames of {self.frame * 1e3:g} ms")
        if self.clock and self.frame:
            factor = float(figures["real_time_factor"])
            verdict = f"{percent(1 - factor)} to spare" if factor <= 1 else "too slow"
            parts.append(f"real-time factor {factor:.3g} ({verdict})")
        caveat = "" if unit == "cycles" else f"; from emulated {unit}, as if each took one cycle"
        return [f"{call}: {', '.join(parts)}{caveat}"] if parts else []
