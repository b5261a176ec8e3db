"""NNL: a network as a graph of blocks. docs/nnl.md teaches it, and docs/nnl-language.md states it.

text -> `parser` -> `syntax` -> `instances` -> `topology` -> `schedule` -> `emit` -> `dsp`
"""

from rowcast.frontends.nnl.importer import import_model, read_network
from rowcast.frontends.nnl.tables import render_tables

__all__ = ["import_model", "read_network", "render_tables"]
