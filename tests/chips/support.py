"""What the tests of the chips share."""

import pytest

from rowcast.targets.base import kind_named
from tests.hosts.support import need_tools

CHIPS = ["cortex-m55", "cortex-m4", "hexagon"]
on_each_chip = pytest.mark.parametrize("chip", CHIPS)


def need_emulator(name):
    (chip,) = (chip for chip in kind_named(name).chips if chip.name == name)
    need_tools("cc", chip.compiler[0], chip.emulator[0])
