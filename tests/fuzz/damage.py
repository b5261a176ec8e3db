"""Damages a valid ONNX model: either its bytes, or one field of its structure."""

import onnx
from google.protobuf.descriptor import FieldDescriptor

NUMBERS = [0, 1, -1, 2, 3, -7, 255, 2**16, 2**31 - 1, -(2**31)]
LARGE_NUMBERS = [*NUMBERS, 2**31, 2**40, 2**63 - 1, -(2**63)]
OPERATORS = sorted({schema.name for schema in onnx.defs.get_all_schemas()})


def damaged(model, rng):
    """The bytes of a changed copy of `model`."""
    if rng.random() < 0.3:
        data = bytearray(model.SerializeToString())
        for position in rng.integers(len(data), size=rng.integers(1, 4)):
            data[position] = rng.integers(256)
        return bytes(data)
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for _ in range(rng.integers(1, 3)):
        places = list(_places(copy))
        _change(*places[rng.integers(len(places))], copy, rng)
    return copy.SerializeToString()


def _places(message):
    for field, value in message.ListFields():
        yield message, field
        if field.type == FieldDescriptor.TYPE_MESSAGE:
            for inner in value if field.is_repeated else [value]:
                yield from _places(inner)


def _change(message, field, model, rng):
    def choose(options):
        return options[rng.integers(len(options))]

    value = getattr(message, field.name)
    names = ["", *(name for node in model.graph.node for name in node.output)]
    replacements = {
        FieldDescriptor.TYPE_INT64: LARGE_NUMBERS,
        FieldDescriptor.TYPE_INT32: [*range(25), *NUMBERS],
        FieldDescriptor.TYPE_FLOAT: [0, -1, 1e38, float("inf"), float("nan")],
        FieldDescriptor.TYPE_STRING: OPERATORS if field.name == "op_type" else names,
    }.get(field.type)
    if field.name == "raw_data" and len(value) >= 8:
        word = choose(LARGE_NUMBERS).to_bytes(8, "little", signed=True)
        at = 8 * rng.integers(len(value) // 8)
        message.raw_data = value[:at] + word + value[at + 8 :]
    elif field.is_repeated and (not replacements or rng.random() < 0.3):
        del value[rng.integers(len(value))]
    elif field.is_repeated:
        value[rng.integers(len(value))] = choose(replacements)
    elif replacements:
        setattr(message, field.name, choose(replacements))
    else:
        message.ClearField(field.name)
