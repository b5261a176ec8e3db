"""A small ONNX graph with its inputs, and onnxruntime's answer for it."""

from dataclasses import dataclass, field

import onnx
import onnxruntime
from onnx import helper, numpy_helper

OPSET = 21
onnxruntime.set_default_logger_severity(4)


class Rejected(Exception):
    """onnxruntime does not run the graph, or its answer is no use as a reference."""


@dataclass
class Sample:
    nodes: list = field(default_factory=list)
    inputs: dict = field(default_factory=dict)
    weights: dict = field(default_factory=dict)
    outputs: list = field(default_factory=list)

    def model(self):
        graph = helper.make_graph(
            self.nodes,
            "sample",
            [port(name, value) for name, value in self.inputs.items()],
            [onnx.ValueInfoProto(name=name) for name in self.outputs],
            [numpy_helper.from_array(value, name) for name, value in self.weights.items()],
        )
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def reference(self):
        """Every node's results, by name, from onnxruntime with its optimiser off."""
        names = [name for node in self.nodes for name in node.output if name]
        known = self.inputs | self.weights
        if not names:
            return known
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        model = Sample(self.nodes, self.inputs, self.weights, names).model()
        try:
            session = onnxruntime.InferenceSession(model.SerializeToString(), options)
            return known | dict(zip(names, session.run(None, self.inputs), strict=True))
        except Exception as error:
            raise Rejected(str(error)) from None

    def with_outputs(self, outputs):
        """The part of the graph that these outputs need."""
        needed, nodes = set(outputs), []
        for node in reversed(self.nodes):
            if needed & set(node.output):
                nodes.insert(0, node)
                needed |= names_read(node)
        inputs = {name: value for name, value in self.inputs.items() if name in needed}
        weights = {name: value for name, value in self.weights.items() if name in needed}
        return Sample(nodes, inputs, weights, outputs)

    def describe(self):
        lines = [f"input {name}: {v.dtype}{list(v.shape)}" for name, v in self.inputs.items()]
        for name, value in self.weights.items():
            shown = f" = {value.tolist()}" if value.size <= 8 else ""
            lines.append(f"weight {name}: {value.dtype}{list(value.shape)}{shown}")
        lines += [helper.printable_node(node) for node in self.nodes]
        return "\n".join([*lines, "return " + ", ".join(self.outputs)])


def port(name, value):
    element = helper.np_dtype_to_tensor_dtype(value.dtype)
    return helper.make_tensor_value_info(name, element, value.shape)


def names_read(node):
    """A node's inputs, with every name that its subgraphs mention."""
    names = set(node.input) - {""}
    for attribute in node.attribute:
        for inner in attribute.g.node:
            names |= names_read(inner)
    return names
