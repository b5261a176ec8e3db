"""Passes on whole tensors, shared by every target."""

from rowcast.passes.cleanup import CSE, DCE
from rowcast.passes.manager import Pass
from rowcast.passes.settings import Settings


def graph_passes(settings: Settings) -> list[Pass]:
    return [CSE, DCE]
