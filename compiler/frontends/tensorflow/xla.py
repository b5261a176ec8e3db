"""Compiles a loaded model to HLO with XLA, and builds the module around its translation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
from mlir import ir
from tensorflow.compiler.xla.service import hlo_pb2

from rowcast.dialects import build as b
from rowcast.frontends.frameworks import blaming, cause_of
from rowcast.frontends.noise import NoisePorts
from rowcast.frontends.ports import add_inputs, add_outputs
from rowcast.frontends.refusals import Refusals
from rowcast.frontends.request import ImportRequest
from rowcast.frontends.signature import Input
from rowcast.frontends.tensorflow.hlo import Translator
from rowcast.frontends.tensorflow.hlo.values import Value, from_array
from rowcast.frontends.tensorflow.markers import with_markers
from rowcast.frontends.tensorflow.screening import screen
from rowcast.frontends.tensorflow.sizes import check_results
from rowcast.frontends.tensorflow.source import Source
from rowcast.frontends.tensorflow.substitutes import ON_ROWS, SUBSTITUTES, substituted
from rowcast.support.errors import UnsupportedError


@dataclass(frozen=True)
class Compiled:
    """An HLO module. Its parameters are the free inputs and then what the model captured."""

    hlo: Any
    traced: Any
    """TensorFlow's concrete function."""
    variables: Sequence[Any]

    @property
    def updates(self) -> dict[int, int]:
        """For each variable that is assigned, by parameter number: its place among the results."""
        entries = self.hlo.input_output_alias.entries
        return {
            entry.parameter_number: next(iter(entry.output_shape_index), 0) for entry in entries
        }


def compile_source(source: Source, inputs: Sequence[Input]) -> Compiled:
    specs = [tf.TensorSpec(port.shape, port.dtype) for port in inputs if not port.is_pinned]
    function = source.function(inputs, through_xla=True)
    with blaming("TensorFlow cannot trace the model with these inputs"):
        traced = function.get_concrete_function(*specs)
    check_results(traced.graph)
    refusals, variables = Refusals(), traced.variables
    with blaming("TensorFlow cannot trace the model with these inputs"):
        traced = substituted(traced, source.layer_name, refusals)
    if refusals:
        screen(traced.graph.as_graph_def(), source.layer_name, refusals, {*SUBSTITUTES, *ON_ROWS})
        refusals.raise_if_any()
    marked = with_markers(traced)
    try:
        with tf.device("CPU:0"):
            serialized = marked.experimental_get_compiler_ir(*specs)(stage="hlo_serialized")
    except (ValueError, tf.errors.OpError) as error:
        screen(traced.graph.as_graph_def(), source.layer_name, refusals)
        refusals.raise_if_any()
        raise UnsupportedError(
            _explain(cause_of(error).replace("StatefulPartitionedCall/", ""))
        ) from error
    return Compiled(hlo_pb2.HloModuleProto.FromString(serialized), traced, variables)


def _explain(cause: str) -> str:
    if "compile-time constant" in cause or "compile time constant" in cause:
        return f"a shape or an axis depends on an input; fix that input with --const ({cause})"
    if "'tf.Select' op requires" in cause:
        return f"the two branches of a condition must give one shape ({cause})"
    return f"XLA cannot compile the model: {cause}"


def build_module(
    source: Source, inputs: Sequence[Input], compiled: Compiled, request: ImportRequest
) -> ir.Module:
    computations = {computation.id: computation for computation in compiled.hlo.computations}
    entry = computations[compiled.hlo.entry_computation_id]
    with b.Graph() as graph:
        translator = Translator(computations, source.layer_name, NoisePorts(graph, request))
        free = [port for port in inputs if not port.is_pinned]
        arguments: list[Value] = [*add_inputs(graph, free, ImportRequest())]
        state = _add_captures(graph, compiled, arguments, [port.name for port in inputs])
        if len(entry.program_shape.parameters) != len(arguments):
            raise UnsupportedError("a shape or an axis depends on a variable or an input")
        root = translator.run(entry, arguments)
        translator.refusals.raise_if_any()
        results: Any = root if isinstance(root, tuple) else (root,)
        traced = zip(source.outputs, compiled.traced.structured_outputs, strict=True)
        dtypes = {name: np.dtype(tensor.dtype.as_numpy_dtype) for name, tensor in traced}
        add_outputs(graph, inputs, dict(zip(source.outputs, results, strict=False)), dtypes)
        for parameter, name in state.items():
            graph.update(name, results[compiled.updates[parameter]])
    return graph.module


def _add_captures(
    graph: b.Graph, compiled: Compiled, arguments: list[Value], taken: list[str]
) -> dict[int, str]:
    """Appends weights as constants, and assigned variables as state. Gives the state's names."""
    state: dict[int, str] = {}
    for captured in compiled.traced.captured_inputs:
        value = captured
        if captured.dtype == tf.resource:
            dtype = captured._handle_data.shape_and_type[0].dtype
            value = tf.raw_ops.ReadVariableOp(resource=captured, dtype=dtype)
        array = np.asarray(value.numpy())
        if len(arguments) not in compiled.updates:
            arguments.append(from_array(array))
            continue
        if array.dtype.kind not in "biuf":
            raise UnsupportedError(f"the model keeps state of type {array.dtype}; it must be real")
        name = _fresh_name(_variable_name(compiled, captured), [*taken, *state.values()])
        state[len(arguments)] = name
        arguments.append(graph.state(name, array))
    return state


def _variable_name(compiled: Compiled, handle: Any) -> str:
    """Names repeat, so a variable is known by its handle."""
    names = [variable.name for variable in compiled.variables if variable.handle is handle]
    return str(names[0]).removesuffix(":0") if names else "state"


def _fresh_name(name: str, taken: Sequence[str]) -> str:
    candidates = (f"{name}_{number}" if number else name for number in range(len(taken) + 1))
    return next(candidate for candidate in candidates if candidate not in taken)
