"""`widen-sub-byte`: holds each i4 or ui4 element in a byte, since no kernel reads packed ones."""

from mlir import ir

from rowcast.dialects import read
from rowcast.dialects.read import Value
from rowcast.dialects.types import TensorType
from rowcast.passes.manager import Pass
from rowcast.passes.settings import Settings


def _widen(module: ir.Module, _settings: Settings) -> None:
    """Packed tensors come only from constants, and are only moved until they are converted."""
    for op in read.walk(module):
        if op.name == "dsp.constant" and read.element_of(op.result).is_packed:
            _retype(op.result)


def _retype(constant: Value) -> None:
    pending = [constant]
    while pending:
        value = pending.pop()
        packed = read.type_of(value)
        value.set_type(TensorType(packed.shape, packed.dtype).to_mlir(value.context))
        pending += [user.result for user in read.users(value) if user.name != "dsp.convert"]


WIDEN_SUB_BYTE = Pass("widen-sub-byte", "Hold each 4-bit element in a byte.", _widen)
