"""Turns stretches of steps that differ only in their offsets back into loops."""

from collections.abc import Container, Hashable, Sequence

from rowcast.passes.plan.steps import Buffer, Call, For, Scalar, Step, walk

_FEWEST_TRIPS = 2


def rolled(
    stretches: Sequence[list[Step]], periods: Sequence[int], local: Container[Buffer]
) -> list[Step]:
    """A trip takes as many stretches as one of the periods. A `local` buffer lives in one."""
    steps: list[Step] = []
    at = 0
    while at < len(stretches):
        found = [(*_repeats(stretches[at:], period, local), period) for period in periods]
        trips, moves, period = max(found, key=lambda each: each[0] * (each[0] >= _FEWEST_TRIPS))
        if trips < _FEWEST_TRIPS:
            steps += stretches[at]
            at += 1
            continue
        body, counter = _joined(stretches[at : at + period]), Scalar(trips)
        distances = iter(moves)
        for call in _calls(body):
            call.views = tuple(view.stepped(counter, next(distances)) for view in call.views)
        steps.append(For(counter, body, body[-1].layer))
        at += trips * period
    return steps


def _repeats(
    stretches: Sequence[list[Step]], period: int, local: Container[Buffer]
) -> tuple[int, list[int]]:
    """How many trips are like the first, and how far each view moves from one to the next."""
    trips, moves = 1, list[int]()
    form, offsets = _form(_joined(stretches[:period]), local)
    while (trips + 1) * period <= len(stretches):
        other, later = _form(_joined(stretches[trips * period : (trips + 1) * period]), local)
        if other != form:
            break
        moved = [new - old for new, old in zip(later, offsets, strict=True)]
        if trips > 1 and moved != moves:
            break
        trips, moves, offsets = trips + 1, moved, later
    return trips, moves


def _joined(stretches: Sequence[list[Step]]) -> list[Step]:
    return [step for stretch in stretches for step in stretch]


def _calls(steps: Sequence[Step]) -> list[Call]:
    return [step for step in walk(steps) if isinstance(step, Call)]


def _form(steps: list[Step], local: Container[Buffer]) -> tuple[list[Hashable], list[int]]:
    """All that the steps are but for their offsets; and those."""
    numbers: dict[Buffer | Scalar, int] = {}
    form: list[Hashable] = []
    for step in walk(steps):
        if isinstance(step, For):
            numbers[step.counter] = len(numbers)
            form.append((step.counter.trips, len(step.body)))
        elif isinstance(step, Call):
            form.append((step.kernel, step.layer))
            for view in step.views:
                buffer = view.buffer
                name = numbers.setdefault(buffer, len(numbers)) if buffer in local else buffer
                form.append((name, *((numbers.get(each, each), by) for each, by in view.terms)))
    return form, [view.offset for call in _calls(steps) for view in call.views]
