"""Writes small TFLite models, so that tests need no converter."""

from dataclasses import dataclass, field

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers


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
    """A type that NumPy lacks, such as RESOURCE or INT4."""
    blocks: "Tensor | None" = None
    """The scales of a blockwise quantisation."""
    fields: dict = field(default_factory=dict)
    """Any others of the schema's, which also replace those that are written by default."""


@dataclass
class Operator:
    name: str
    inputs: list
    outputs: list
    table: str = ""
    """The options table, such as Conv2D."""
    options: dict = field(default_factory=dict)
    intermediates: list = field(default_factory=list)
    custom: bytes = b""


@dataclass
class Subgraph:
    operators: list
    inputs: list
    outputs: list
    signature: str = ""


def weight(data, *quantisation, dtype=None, **keywords):
    return Tensor(np.asarray(data, dtype), *quantisation, is_weight=True, **keywords)


def ints(*values):
    return weight(values[0] if len(values) == 1 else values, dtype=np.int32)


def result(shape, dtype=np.float32, *quantisation):
    return Tensor(np.zeros(shape, dtype), *quantisation)


def custom(name, inputs, outputs, **options):
    """TFLite Micro finds an option by its place in the map, so all must be given."""
    return Operator(name, inputs, outputs, custom=bytes(flexbuffers.Dumps(options)))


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
    getattr(schema, f"{kind}Start")(builder)
    for key, value in fields.items():
        getattr(schema, f"{kind}Add{key.title().replace('_', '')}")(builder, value)
    return getattr(schema, f"{kind}End")(builder)


def _bytes(tensor):
    bits = {"INT2": 2, "INT4": 4, "UINT4": 4}.get(tensor.kind)
    if bits is None:
        return np.frombuffer(tensor.data.tobytes(), np.uint8)
    planes = np.unpackbits(tensor.data.view(np.uint8).reshape(-1, 1), 1, bits, "little")
    return np.packbits(planes, bitorder="little")


def _tensor(builder, numbers, tensor, buffer):
    extra = {}
    if tensor.blocks is not None:
        size, scales = tensor.data.size // tensor.blocks.data.size, numbers[id(tensor.blocks)]
        kind = "BlockwiseQuantization"
        extra["quantization"] = _table(
            builder,
            "QuantizationParameters",
            details=_table(builder, kind, scales=scales, zero_points=-1, block_size=size),
            details_type=getattr(schema.QuantizationDetails, kind),
        )
    if tensor.scale is not None:
        scales = np.atleast_1d(np.float32(tensor.scale))
        extra["quantization"] = _table(
            builder,
            "QuantizationParameters",
            scale=scales,
            zero_point=np.full(scales.shape, tensor.zero_point, np.int64),
            quantized_dimension=tensor.axis,
        )
    usual = {
        "name": f"t{numbers[id(tensor)]}",
        "shape": np.int32(tensor.data.shape),
        "type": getattr(schema.TensorType, tensor.kind or tensor.data.dtype.name.upper()),
        "buffer": buffer,
        "is_variable": tensor.is_variable,
    }
    return _table(builder, "Tensor", **usual | extra | tensor.fields)


def _code(builder, name):
    """Like ai-edge-quantizer, leaves the deprecated field for the number empty."""
    number = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
    fields = {"custom_code": name} if number == schema.BuiltinOperator.CUSTOM else {}
    version = 1 + (name == "BROADCAST_TO")
    return _table(builder, "OperatorCode", builtin_code=number, version=version, **fields)


def _tensors_of(operators, ports=()):
    """Each tensor once, in the order of first use."""
    used = [
        x for op in operators for x in op.inputs + op.outputs + op.intermediates if x is not None
    ]
    scales = [x.blocks for x in used if x.blocks is not None]
    return list({id(x): x for x in [*used, *ports, *scales]}.values())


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
            union = "" if hasattr(schema.BuiltinOptions, kind) else "2"
            extra[f"builtin_options{union}"] = _table(builder, kind, **op.options)
            kinds = getattr(schema, f"BuiltinOptions{union}")
            extra[f"builtin_options{union}_type"] = getattr(kinds, kind)
        if op.custom:
            extra["custom_options"] = np.frombuffer(op.custom, np.uint8)
        if op.intermediates:
            extra["intermediates"] = indices(op.intermediates)
        ports = {"inputs": indices(op.inputs), "outputs": indices(op.outputs)}
        return _table(builder, "Operator", opcode_index=names.index(op.name), **ports, **extra)

    def tensor(x):
        fields = {"data": _bytes(x)} if x.is_weight else {}
        buffers.append(_table(builder, "Buffer", **fields))
        return _tensor(builder, numbers, x, len(buffers) - 1)

    return _table(
        builder,
        "SubGraph",
        tensors=list(map(tensor, tensors)),
        operators=list(map(operator, graph.operators)),
        inputs=indices(graph.inputs),
        outputs=indices(graph.outputs),
    )


def _signature(builder, number, graph):
    tensors = _tensors_of(graph.operators, graph.inputs + graph.outputs)
    numbers = {id(x): number for number, x in enumerate(tensors)}
    inputs, outputs = (
        [_table(builder, "TensorMap", name=f"port{n}", tensor_index=n) for n in indices]
        for indices in ([numbers[id(x)] for x in side] for side in (graph.inputs, graph.outputs))
    )
    ports = {"inputs": inputs, "outputs": outputs}
    return _table(
        builder, "SignatureDef", signature_key=graph.signature, subgraph_index=number, **ports
    )


def write_model(path, *operators, called=(), signature=""):
    """Saves the operators as a model, with the subgraphs `called` numbered from 1.

    Gives its sample inputs; tensors are named t0, t1...
    """
    made = {id(x) for op in operators for x in op.outputs + op.intermediates}
    inputs = {
        f"t{number}": x
        for number, x in enumerate(_tensors_of(operators))
        if not (id(x) in made or x.is_weight or x.is_variable)
    }
    main = Subgraph(operators, list(inputs.values()), operators[-1].outputs, signature)
    graphs = [main, *called]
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
        signature_defs=[_signature(builder, n, g) for n, g in enumerate(graphs) if g.signature],
    )
    builder.Finish(model, b"TFL3")
    path.write_bytes(builder.Output())
    return {name: x.data for name, x in inputs.items()}
