"""Two recommenders, each scoring a batch of 16. Their weights are seeded, not trained."""

import numpy as np
import onnx

from rowcast.models.network import Network

BATCH = 16


def ncf() -> onnx.ModelProto:
    """Neural collaborative filtering: a matrix factorisation beside a perceptron."""
    net, population = Network("recommender-ncf"), 1000
    ids = [net.input(name, (BATCH,), np.int64) for name in ("user", "item")]

    def embeddings(width: int) -> list[str]:
        return [net.op("Gather", net.weights((population, width), 0.3), i) for i in ids]

    factors = net.op("Mul", *embeddings(64))
    tower = net.perceptron(net.op("Concat", *embeddings(128), axis=1), (256, 256, 128, 64))
    logit = net.dense(net.op("Concat", factors, tower, axis=1), 128, 1)
    return net.finish(net.op("Sigmoid", logit, name="score"))


def dlrm() -> onnx.ModelProto:
    """DLRM: embeddings and a perceptron, their pairwise products, and a second perceptron."""
    net, fields, rows, width = Network("recommender-dlrm"), 26, 200, 16
    dense = net.perceptron(net.input("dense", (BATCH, 13)), (13, 512, 256, 64, width))

    # All fields share one table, each with its own range of rows.
    sparse = net.input("sparse", (BATCH, fields), np.int64)
    table_rows = net.op("Add", sparse, net.constant(np.arange(fields) * rows))
    embedded = net.op("Gather", net.weights((fields * rows, width), 0.3), table_rows)

    count = fields + 1
    first = net.op("Reshape", dense, net.constant([BATCH, 1, width]))
    features = net.op("Concat", first, embedded, axis=1)
    products = net.op("MatMul", features, net.op("Transpose", features, perm=[0, 2, 1]))
    products = net.op("Reshape", products, net.constant([BATCH, count * count]))
    below_diagonal = np.flatnonzero(np.tri(count, k=-1))
    pairs = net.op("Gather", products, net.constant(below_diagonal), axis=1)

    top = net.op("Concat", dense, pairs, axis=1)
    top = net.perceptron(top, (width + len(below_diagonal), 512, 256))
    return net.finish(net.op("Sigmoid", net.dense(top, 256, 1), name="score"))
