"""The networks of models/ and the standard blocks, written again in TensorFlow."""

import tensorflow as tf


def linear(x, weights, name):
    return tf.linalg.matvec(weights[f"{name}.w"], x) + weights[f"{name}.b"]


def conv_pool(image, weights, name):
    filters = tf.transpose(weights[f"{name}.w"], (2, 3, 1, 0))
    summed = tf.nn.conv2d(image, filters, 1, "VALID") + tf.reshape(weights[f"{name}.b"], [-1])
    return tf.nn.max_pool2d(tf.nn.relu(summed), 2, 2, "VALID")


def recurrent(x, weights):
    cell = tf.keras.layers.LSTM(93, return_sequences=True)
    cell.build(x.shape)
    values = [tf.transpose(weights["lstm.w"]), tf.transpose(weights["lstm.u"]), weights["lstm.b"]]
    seeds = [variable.value for variable in cell.non_trainable_variables]
    return cell.stateless_call(values, seeds, x)[0]


def mlp(x, weights):
    hidden = tf.sigmoid(linear(tf.sigmoid(linear(x, weights, "h1")), weights, "h2"))
    return linear(hidden, weights, "out")


def lenet5(x, weights, last="out"):
    image = conv_pool(conv_pool(tf.transpose(x, (0, 2, 3, 1)), weights, "c1"), weights, "c2")
    features = tf.reshape(tf.transpose(image, (0, 3, 1, 2)), (-1, 400))
    hidden = tf.nn.relu(linear(tf.nn.relu(linear(features, weights, "f1")), weights, "f2"))
    return linear(hidden, weights, last)


def lstm(x, weights):
    return linear(recurrent(x, weights), weights, "out")


def lrcn(x, weights):
    scores = lenet5(tf.reshape(x, (-1, 1, 32, 32)), weights, "f3")
    return lstm(tf.reshape(scores, (*x.shape[:2], 10)), weights)


def on_images(function):
    """Runs a channels-last function on channels-first images."""
    return lambda x, w: tf.transpose(function(tf.transpose(x, (0, 2, 3, 1)), w), (0, 3, 1, 2))


def value_and_gradients(function, sources, cotangent):
    tensors = {name: tf.constant(value) for name, value in sources.items()}
    with tf.GradientTape() as tape:
        tape.watch(tensors)
        y = function(tensors["x"], tensors)
    found = tape.gradient(y, tensors, output_gradients=tf.constant(cotangent))
    return {"y": y.numpy()} | {name: gradient.numpy() for name, gradient in found.items()}


def filters(weights):
    return tf.transpose(weights["f.Weight"], (2, 3, 1, 0))


IMAGE = (4, 7, 6)
BLOCKS = {
    "StridedConv(4, 7, 6, 3, 3, 2)": on_images(
        lambda x, w: tf.nn.conv2d(x, filters(w), 2, "VALID")
    ),
    "DepthwiseConv(4, 7, 6, 2)": on_images(
        lambda x, w: tf.nn.depthwise_conv2d(
            x, tf.transpose(w["f.Weight"], (1, 2, 0))[..., None], [1] * 4, "VALID"
        )
    ),
    "MaxPool(4, 7, 6, 2)": on_images(lambda x, w: tf.nn.max_pool2d(x, 2, 2, "VALID")),
    "AvgPool(4, 7, 6, 3)": on_images(lambda x, w: tf.nn.avg_pool2d(x, 3, 3, "VALID")),
    "LRN(4, 7, 6, 1, 2, 0.3, 0.75)": on_images(lambda x, w: tf.nn.lrn(x, 1, 2, 0.3, 0.75)),
    "Pad(4, 7, 6, 2)": lambda x, w: tf.pad(x, [[0, 0], [0, 0], [2, 2], [2, 2]]),
    "Slice(168, 5, 9)": lambda x, w: tf.reshape(x, (2, -1))[:, 9:14],
    "Relu()": lambda x, w: tf.nn.relu(x),
    "LeakyRelu(0.1)": lambda x, w: tf.nn.leaky_relu(x, 0.1),
    "Gelu()": lambda x, w: tf.nn.gelu(x),
    "Tanh()": lambda x, w: tf.tanh(x),
    "Softmax()": lambda x, w: tf.reshape(tf.nn.softmax(tf.reshape(x, (2, -1))), x.shape),
}
LOSSES = {
    "SquaredError()": tf.keras.losses.MSE,
    "CrossEntropy()": lambda t, x: -tf.reduce_sum(tf.math.xlogy(t, x), -1),
    "SoftmaxCrossEntropy()": lambda t, x: tf.nn.softmax_cross_entropy_with_logits(t, x),
}
