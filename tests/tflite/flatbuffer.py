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
    kind: str = ""
    """A type that NumPy lacks, such as RESOURCE."""


@dataclass
class Operator:
    name: str
    inputs: list
    outputs: list
    table: str = ""
    """The options table, such as Conv2D."""
    options: dict = field(default_factory=dict)


@dataclass
class Subgraph:
    operators: list
    inputs: list
    outputs: list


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


def _tensor(builder, number, tensor, buffer):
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
        type=getattr(tflite.TensorType, tensor.kind or tensor.data.dtype.name.upper()),
        buffer=buffer,
        is_variable=tensor.is_variable,
        **extra,
    )


def _code(builder, name):
    number = getattr(tflite.BuiltinOperator, name, tflite.BuiltinOperator.CUSTOM)
    fields = {"custom_code": name} if number == tflite.BuiltinOperator.CUSTOM else {}
    fields |= {"builtin_code": number, "deprecated_builtin_code": min(number, 127)}
    return _table(builder, "OperatorCode", version=1 + (name == "BROADCAST_TO"), **fields)


def _tensors_of(operators, ports=()):
    """Each tensor once, in the order of first use."""
    used = [x for op in operators for x in op.inputs + op.outputs if x is not None]
    return list({id(x): x for x in [*used, *ports]}.values())


def _subgraph(builder, graph, names, buffers):
    """Appends its weights to `buffers`. `names` lists the model's operators."""
    tensors = _tensors_of(graph.operators, graph.inputs + graph.outputs)
    numbers = {id(x): number for number, x in enumerate(tensors)}

    def indices(tensors):
        return np.int32([numbers.get(id(x), -1) for x in tensors])

    def operator(op):
        extra = {}
        if op.table:
            kind = f"{op.table}Options"
            extra["builtin_options"] = _table(builder, kind, **op.options)
            extra["builtin_options_type"] = getattr(tflite.BuiltinOptions, kind)
        ports = {"inputs": indices(op.inputs), "outputs": indices(op.outputs)}
        return _table(builder, "Operator", opcode_index=names.index(op.name), **ports, **extra)

    def tensor(number, x):
        fields = {"data": np.frombuffer(x.data.tobytes(), np.uint8)} if x.is_weight else {}
        buffers.append(_table(builder, "Buffer", **fields))
        return _tensor(builder, number, x, len(buffers) - 1)

    return _table(
        builder,
        "SubGraph",
        tensors=[tensor(*numbered) for numbered in enumerate(tensors)],
        operators=list(map(operator, graph.operators)),
        inputs=indices(graph.inputs),
        outputs=indices(graph.outputs),
    )


def write_model(path, *operators, called=()):
    """Saves the operators as a model, with the subgraphs `called` numbered from 1.

    Gives its sample inputs; tensors are named t0, t1...
    """
    made = {id(x) for op in operators for x in op.outputs}
    inputs = {
        f"t{number}": x
        for number, x in enumerate(_tensors_of(operators))
        if not (id(x) in made or x.is_weight or x.is_variable)
    }
    graphs = [Subgraph(operators, list(inputs.values()), operators[-1].outputs), *called]
    names = sorted({op.name for graph in graphs for op in graph.operators})
    builder = flatbuffers.Builder()
    buffers = [_table(builder, "Buffer")]
    model = _table(
        builder,
        "Model",
        version=3,
        operator_codes=[_code(builder, name) for name in names],
        subgraphs=[_subgraph(builder, graph, names, buffers) for graph in graphs],
        buffers=buffers,
    )
    builder.Finish(model, b"TFL3")
    path.write_bytes(builder.Output())
    return {name: x.data for name, x in inputs.items()}
