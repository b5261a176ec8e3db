"""Writes small TFLite models, so that tests need no converter."""

from dataclasses import dataclass, field

import flatbuffers
import numpy as np
import tflite


@dataclass
class Tensor:
    """An input (with sample `data`), a weight (`is_weight`), or a result (a shape and a type)."""

    data: np.ndarray
    scale: object = None
    zero_point: int = 0
    axis: int = 0
    is_weight: bool = False
    is_variable: bool = False


@dataclass
class Operator:
    name: str
    inputs: list
    outputs: list
    table: str = ""
    """The options table, such as Conv2D."""
    options: dict = field(default_factory=dict)


def weight(data, *quantisation, dtype=None, **keywords):
    return Tensor(np.asarray(data, dtype), *quantisation, is_weight=True, **keywords)


def ints(*values):
    return weight(values[0] if len(values) == 1 else values, dtype=np.int32)


def result(shape, dtype=np.float32, *quantisation):
    return Tensor(np.zeros(shape, dtype), *quantisation)


def _table(builder, kind, **fields):
    for key, value in fields.items():
        if isinstance(value, np.ndarray):
            fields[key] = builder.CreateNumpyVector(value)
        elif isinstance(value, str):
            fields[key] = builder.CreateString(value)
        elif isinstance(value, list):
            builder.StartVector(4, len(value), 4)
            for offset in reversed(value):
                builder.PrependUOffsetTRelative(offset)
            fields[key] = builder.EndVector()
    getattr(tflite, f"{kind}Start")(builder)
    for key, value in fields.items():
        getattr(tflite, f"{kind}Add{key.title().replace('_', '')}")(builder, value)
    return getattr(tflite, f"{kind}End")(builder)


def _tensor(builder, number, tensor):
    extra = {}
    if tensor.scale is not None:
        scales = np.atleast_1d(np.float32(tensor.scale))
        extra["quantization"] = _table(
            builder,
            "QuantizationParameters",
            scale=scales,
            zero_point=np.full(scales.shape, tensor.zero_point, np.int64),
            quantized_dimension=tensor.axis,
        )
    return _table(
        builder,
        "Tensor",
        name=f"t{number}",
        shape=np.int32(tensor.data.shape),
        type=getattr(tflite.TensorType, tensor.data.dtype.name.upper()),
        buffer=number + 1,
        is_variable=tensor.is_variable,
        **extra,
    )


def write_model(path, *operators):
    """Saves the operators as a model. Gives its sample inputs; tensors are named t0, t1..."""
    used = {id(x): x for op in operators for x in op.inputs + op.outputs if x is not None}
    numbers = {key: number for number, key in enumerate(used)}
    made = {id(x) for op in operators for x in op.outputs}
    inputs = [x for key, x in used.items() if not (key in made or x.is_weight or x.is_variable)]
    builder = flatbuffers.Builder()

    def indices(tensors):
        return np.int32([numbers.get(id(x), -1) for x in tensors])

    def operator(number, op):
        extra = {}
        if op.table:
            kind = f"{op.table}Options"
            extra["builtin_options"] = _table(builder, kind, **op.options)
            extra["builtin_options_type"] = getattr(tflite.BuiltinOptions, kind)
        ports = {"inputs": indices(op.inputs), "outputs": indices(op.outputs)}
        return _table(builder, "Operator", opcode_index=number, **ports, **extra)

    def code(op):
        number = getattr(tflite.BuiltinOperator, op.name, tflite.BuiltinOperator.CUSTOM)
        fields = {"custom_code": op.name} if number == tflite.BuiltinOperator.CUSTOM else {}
        fields |= {"builtin_code": number, "deprecated_builtin_code": min(number, 127)}
        return _table(builder, "OperatorCode", version=1 + (op.name == "BROADCAST_TO"), **fields)

    def buffer(x):
        fields = {"data": np.frombuffer(x.data.tobytes(), np.uint8)} if x and x.is_weight else {}
        return _table(builder, "Buffer", **fields)

    graph = _table(
        builder,
        "SubGraph",
        tensors=[_tensor(builder, *numbered) for numbered in enumerate(used.values())],
        operators=[operator(*numbered) for numbered in enumerate(operators)],
        inputs=indices(inputs),
        outputs=indices(operators[-1].outputs),
    )
    model = _table(
        builder,
        "Model",
        version=3,
        operator_codes=list(map(code, operators)),
        subgraphs=[graph],
        buffers=list(map(buffer, [None, *used.values()])),
    )
    builder.Finish(model, b"TFL3")
    path.write_bytes(builder.Output())
    return {f"t{numbers[id(x)]}": x.data for x in inputs}
