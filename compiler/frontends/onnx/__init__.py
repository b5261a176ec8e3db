"""The ONNX front end.

`model` settles the ports, `importer` walks the nodes, and `operators` says what each one means.
"""

from rowcast.frontends.onnx.model import import_model

__all__ = ["import_model"]
