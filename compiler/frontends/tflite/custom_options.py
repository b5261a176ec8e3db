"""The options of a custom operator: a FlexBuffer's map, or for MediaPipe's, a C structure."""

import struct

from flatbuffers import flexbuffers

from rowcast.frontends.tflite.fields import Fields
from rowcast.frontends.tflite.model import custom

_MOST_OPTIONS = 256


def custom_options(operator: str, raw: bytes) -> Fields:
    """Only numbers and flags. A name that starts with `_` is a note of the converter's."""
    if operator == custom("Convolution2DTransposeBias"):
        padding, *strides = struct.unpack_from("<3i", raw)
        # The C enumeration starts with "unknown", which the schema's lacks.
        return Fields.of({"padding": padding - 1, "stride_w": strides[0], "stride_h": strides[1]})
    root = flexbuffers.GetRoot(raw) if raw else None
    if root is None or not root.IsMap:
        return Fields()
    options = root.AsMap
    if len(options) > _MOST_OPTIONS:
        raise ValueError("too many options")
    pairs = ((options.Keys[at].AsKey, options.Values[at]) for at in range(len(options)))
    return Fields.of(
        {
            name: value.Value if value.IsNumeric or value.IsBool else None
            for name, value in pairs
            if not name.startswith("_")
        }
    )
