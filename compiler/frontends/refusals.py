"""Collects everything in a model that cannot be compiled, so that it is reported at once."""

from rowcast.support.errors import UnsupportedError

MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
"""What Python and NumPy raise when a file gives an operator operands that its format forbids."""
_LAYERS_SHOWN = 4


class Refusals:
    """Reasons for refusal, each with the layers that it applies to."""

    def __init__(self) -> None:
        self._layers: dict[str, list[str]] = {}

    def __bool__(self) -> bool:
        return bool(self._layers)

    def add(self, layer: str, reason: str) -> None:
        """`reason` gives the cause and, where there is one, the way out."""
        layers = self._layers.setdefault(reason, [])
        if layer not in layers[:_LAYERS_SHOWN]:
            layers.append(layer)

    def raise_if_any(self) -> None:
        if not self._layers:
            return
        lines = [f"  {_list_layers(layers)}: {reason}" for reason, layers in self._layers.items()]
        advice = (
            "`rowcast ops` lists the supported operators; "
            "--input-at and --output-at cut the graph around the rest."
        )
        raise UnsupportedError("\n".join(["cannot compile these layers:", *lines, advice]))


def _list_layers(layers: list[str]) -> str:
    shown = ", ".join(repr(layer) for layer in layers[:_LAYERS_SHOWN])
    hidden = len(layers) - _LAYERS_SHOWN
    return f"{shown} and {hidden} more" if hidden > 0 else shown
