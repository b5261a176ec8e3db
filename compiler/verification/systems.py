"""One model of a compiled system, with the tensors of its links as though they were ports."""

import fnmatch
from collections.abc import Sequence

from rowcast.driver.system_file import Member
from rowcast.frontends.signature import expand_state
from rowcast.runtime.program import Program, Tensors


def producers_first(members: Sequence[Member]) -> list[Member]:
    """So that each finds its links filled. Models that feed each other keep the file's order."""
    waiting, ordered = {member.name: member for member in members}, []

    def is_fed(member: Member) -> bool:
        sources = (source.partition("/")[0] for source in member.links.values())
        return not any(fnmatch.filter(waiting.keys() - {member.name}, each) for each in sources)

    while waiting:
        ready = next(filter(is_fed, waiting.values()), next(iter(waiting.values())))
        ordered.append(waiting.pop(ready.name))
    return ordered


class Entry:
    def __init__(self, system: Program, member: Member) -> None:
        self._program, self._history = system.entry(member.name), member.history
        held = system.state()
        self.linked_inputs = {
            name: held[source]
            for link in member.links.items()
            for source, name in expand_state({link[1]: link[0]}, held).items()
        }
        """What the models before it have left for it."""

    def run(self, inputs: Tensors) -> Tensors:
        given = {name: value for name, value in inputs.items() if name not in self.linked_inputs}
        outputs = self._program.run(given).outputs
        found = self._program.state() | outputs
        return found | {name: found[name][-1] for name in self._history}
