"""Dense layers of any size. Their weights are seeded, not trained."""

import onnx

from rowcast.models.network import Network


def dense_layer(rows: int = 8, depth: int = 32, columns: int = 128) -> onnx.ModelProto:
    """One dense layer with a bias and a ReLU: the tutorial's example."""
    net = Network("dense")
    x = net.dense(net.input("x", (rows, depth)), depth, columns, "dense")
    return net.finish(net.op("Relu", x, name="y"))


def product(rows: int, depth: int, columns: int) -> onnx.ModelProto:
    """A product with constant weights, and a bias: the paper's operator."""
    net = Network("product")
    return net.finish(net.dense(net.input("x", (rows, depth)), depth, columns, "y"))
