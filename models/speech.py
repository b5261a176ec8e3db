"""Speech networks. Their weights are seeded, not trained: they measure cycles, not accuracy."""

import onnx

from rowcast.models.network import Network

FRAMES, COEFFICIENTS, WORDS = 49, 10, 12
DENSE_WIDTHS = (FRAMES * COEFFICIENTS, 128, 128, 128, WORDS)


def keyword_spotter() -> onnx.ModelProto:
    """A second of MFCCs to twelve words, by depthwise separable convolutions."""
    net, channels = Network("speech"), 64
    x = net.input("mfcc", (1, 1, FRAMES, COEFFICIENTS))
    x = net.op("Relu", net.conv(x, (channels, 1, 5, 3), "stem", strides=[2, 1], pads=[2, 0, 2, 0]))
    for block in (1, 2):
        x = net.conv(x, (channels, 1, 3, 3), f"depthwise{block}", group=channels, pads=[1] * 4)
        x = net.conv(net.op("Relu", x), (channels, channels, 1, 1), f"pointwise{block}")
        x = net.op("Relu", x)
    x = net.op("Flatten", net.op("GlobalAveragePool", x, name="pool"))
    return net.finish(net.op("Softmax", net.dense(x, channels, WORDS, "logits"), name="words"))


def dense_keyword_spotter() -> onnx.ModelProto:
    """The same task by four dense layers, simple enough to write in C as well."""
    net = Network("speech-dense")
    x = net.perceptron(net.input("mfcc", (1, DENSE_WIDTHS[0])), DENSE_WIDTHS[:-1])
    return net.finish(net.dense(x, DENSE_WIDTHS[-2], WORDS, "logits"))


def wake_word() -> onnx.ModelProto:
    """A streaming detector, which scores one frame of features a call."""
    net, features, width, frames = Network("wake-word"), 40, 32, 16
    frame = net.op("Relu", net.dense(net.input("frame", (1, features)), features, width, "encode"))
    window = net.op("Concat", net.input("history", (frames - 1, width)), frame, axis=0)
    later = net.op("Slice", window, net.constant([1]), net.constant([frames]), name="next_history")
    heard = net.dense(net.op("Flatten", window, axis=0), frames * width, width, "listen")
    score = net.op("Sigmoid", net.dense(net.op("Relu", heard), width, 1, "decide"), name="score")
    return net.finish(score, later)


def denoiser() -> onnx.ModelProto:
    """A streaming GRU that masks one spectrum a call."""
    net, bins, width = Network("denoiser"), 129, 96
    spectrum = net.input("spectrum", (1, bins))
    memory = net.input("memory", (1, 1, width))
    features = net.op("Tanh", net.dense(spectrum, bins, width, "encode"))
    next_memory = net.op(
        "GRU",
        net.op("Unsqueeze", features, net.constant([0])),
        net.weights((1, 3 * width, width), width**-0.5),
        net.weights((1, 3 * width, width), width**-0.5),
        net.weights((1, 6 * width), 0.1),
        "",
        memory,
        name="gru",
        hidden_size=width,
        linear_before_reset=1,
    )
    # The GRU's first result has one more axis than its state: the step, of which there is one.
    next_memory = net.op("Squeeze", next_memory, net.constant([0]), name="next_memory")
    mask = net.op("Sigmoid", net.dense(net.op("Flatten", next_memory), width, bins, "decode"))
    return net.finish(net.op("Mul", spectrum, mask, name="clean"), next_memory)
