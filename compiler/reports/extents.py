"""When each layer runs."""

from collections import defaultdict
from collections.abc import Iterable

from rowcast.dsp_sim.profile import Span

_STRAY_SHARE = 0.02


def layer_extents(spans: Iterable[Span]) -> dict[int, Span]:
    """By number, in the order of time, the stretch in which each layer does its work.

    A few of a layer's bundles may issue long before or after the rest, as when it queues a
    prefetch. Those do not widen its stretch.
    """
    by_layer = defaultdict(list)
    for span in spans:
        by_layer[span.layer].append(span)
    extents = [
        Span(layer, _first_in_earnest(own).start, _first_in_earnest(own[::-1]).end)
        for layer, own in by_layer.items()
    ]
    return {span.layer: span for span in sorted(extents, key=lambda span: span.start + span.end)}


def _first_in_earnest(spans: list[Span]) -> Span:
    allowance = _STRAY_SHARE * sum(span.end - span.start for span in spans)
    for span in spans:
        allowance -= span.end - span.start
        if allowance < 0:
            return span
    return spans[-1]
