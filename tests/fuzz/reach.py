"""Tells which of the compiler's rarer mechanisms a compilation has used."""

from contextlib import ExitStack, contextmanager
from unittest import mock

from rowcast.dialects import spectra
from rowcast.passes.algorithms import constants
from rowcast.passes.groups.group import Dataflow
from rowcast.passes.kernels import in_place, winograd
from rowcast.runtime.interface import InterfacedProgram

# Each function runs only where its mechanism is applied.
MECHANISMS = {
    "groups": (Dataflow, "put"),
    "Winograd": (winograd, "convolution"),
    "bounded sizes": (InterfacedProgram, "_through"),
    "FFT": (spectra, "spectrum_parts"),
    "bands": (constants, "_joined"),
    "in place": (in_place.InPlace, "scatter"),
}


@contextmanager
def reached():
    """Gives a set, which holds the names afterwards."""
    names = set()
    with ExitStack() as stack:
        spies = {
            name: stack.enter_context(
                mock.patch.object(owner, key, autospec=True, side_effect=getattr(owner, key))
            )
            for name, (owner, key) in MECHANISMS.items()
        }
        yield names
    names.update(name for name, spy in spies.items() if spy.called)
