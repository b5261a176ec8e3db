"""Small PyTorch networks of the kinds that run on DSPs. Each comes with its inputs."""

import torch
from torch import nn
from torch.nn import functional


class Network(nn.Module):
    """A function of some layers and the inputs. Its results are always a tuple."""

    def __init__(self, function, **layers):
        super().__init__()
        self.function = function
        for name, layer in layers.items():
            self.add_module(name, layer)
        for layer in self.modules():
            if isinstance(layer, nn.modules.batchnorm._BatchNorm):
                layer.running_mean.normal_()
                layer.running_var.uniform_(0.5, 2)

    def forward(self, *inputs):
        results = self.function(self, *inputs)
        return results if isinstance(results, tuple) else (results,)


def chain(*layers):
    return Network(lambda net, x: net.layers(x), layers=nn.Sequential(*layers))


def keyword_spotter():
    return chain(
        nn.Conv2d(1, 12, (5, 3), 2, 1),
        nn.BatchNorm2d(12),
        nn.ReLU(),
        nn.Conv2d(12, 12, 3, padding="same", groups=12),
        nn.ReLU6(),
        nn.MaxPool2d(2, ceil_mode=True),
        nn.Dropout(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(12, 5),
        nn.LogSoftmax(-1),
    ), (torch.randn(2, 1, 25, 10),)


def conformer():
    def block(net, x, padding):
        x = x + net.attention(x, x, x, key_padding_mask=padding, need_weights=False)[0]
        gated = functional.glu(net.widen(net.norm(x).transpose(1, 2)), dim=1)
        return x + functional.silu(net.group(net.depthwise(gated))).transpose(1, 2)

    return Network(
        block,
        attention=nn.MultiheadAttention(16, 4, batch_first=True),
        norm=nn.LayerNorm(16),
        widen=nn.Conv1d(16, 32, 1),
        depthwise=nn.Conv1d(16, 16, 7, padding=3, groups=16),
        group=nn.GroupNorm(4, 16),
    ), (torch.randn(2, 11, 16), torch.arange(11) >= torch.tensor([[11], [7]]))


def transformer():
    layer = nn.TransformerEncoderLayer(16, 2, 40, activation="gelu", norm_first=True)
    return chain(nn.Embedding(50, 16), layer), (torch.randint(50, (9, 2)),)


def causal_decoder():
    def decode(net, x):
        x = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)
        query, key, value = net.project(x).view(1, 7, 3, 2, 8).permute(2, 0, 3, 1, 4).unbind(0)
        angles = torch.arange(7)[:, None] * 0.1 ** torch.arange(4)
        first, second = query.chunk(2, -1)
        turned = [
            first * angles.cos() - second * angles.sin(),
            first * angles.sin() + second * angles.cos(),
        ]
        mixed = functional.scaled_dot_product_attention(
            torch.cat(turned, -1), key, value, is_causal=True
        )
        return functional.gelu(mixed.transpose(1, 2).flatten(2), approximate="tanh")

    return Network(decode, project=nn.Linear(16, 48)), (torch.randn(1, 7, 16),)


def recurrent():
    def run(net, x):
        sequence, (_, cell) = net.lstm(x)
        return net.gru(sequence)[0][:, -1], cell

    lstm = nn.LSTM(6, 10, 2, batch_first=True, bidirectional=True)
    return Network(run, lstm=lstm, gru=nn.GRU(20, 24, batch_first=True)), (torch.randn(2, 8, 6),)


def streaming_cell():
    def step(net, frame, hidden, history):
        history = torch.cat([history[..., 1:], frame[..., None]], -1)
        return net.cell(net.filter(history).squeeze(-1), hidden), history

    network = Network(step, filter=nn.Conv1d(9, 12, 3, dilation=2), cell=nn.GRUCell(12, 20))
    return network, (torch.randn(1, 9), torch.randn(1, 20), torch.randn(1, 9, 5))


def mobile_block():
    def block(net, x):
        y = functional.hardswish(net.depthwise(x))
        y = y * functional.hardsigmoid(net.excite(y.mean((2, 3), keepdim=True)))
        return functional.mish(y.view(1, 2, 4, 5, 5).transpose(1, 2).reshape(1, 8, 5, 5))

    layers = {"depthwise": nn.Conv2d(8, 8, 5, 2, 2, groups=8), "excite": nn.Conv2d(8, 8, 1)}
    return Network(block, **layers), (torch.randn(1, 8, 9, 9),)


def u_net():
    def run(net, x):
        down = net.activation(net.norm(net.down(functional.pad(x, (1, 1, 1, 1), "reflect"))))
        smooth = functional.interpolate(down, scale_factor=2, mode="bilinear")
        joined = torch.cat([net.up(down), smooth, functional.pixel_shuffle(down, 2)], 1)
        return (
            functional.interpolate(joined, size=(7, 15)),
            functional.interpolate(joined, size=(5, 9), mode="bicubic", align_corners=True),
        )

    return Network(
        run,
        down=nn.Conv2d(3, 8, 3, 2),
        norm=nn.InstanceNorm2d(8, affine=True),
        activation=nn.PReLU(8),
        up=nn.ConvTranspose2d(8, 3, 3, 2, 1, output_padding=1),
    ), (torch.randn(1, 3, 12, 10),)


def vocoder():
    return chain(
        nn.utils.parametrizations.weight_norm(nn.ConvTranspose1d(10, 6, 16, 8, 4)),
        nn.LeakyReLU(0.1),
        nn.ReplicationPad1d(6),
        nn.Conv1d(6, 4, 5, dilation=3),
        nn.ELU(),
        nn.Conv1d(4, 1, 3, padding=1, padding_mode="circular"),
        nn.Tanh(),
    ), (torch.randn(1, 10, 9),)


def spectrogram():
    def run(net, audio):
        bins = torch.stft(audio, 256, 100, window=net.window, return_complex=False)
        return torch.log10(net.mel(bins.pow(2).sum(-1).transpose(1, 2)).abs() + 10)

    network = Network(run, mel=nn.Linear(129, 20))
    network.register_buffer("window", torch.hann_window(256))
    return network, (torch.randn(1, 1200),)


def recommender():
    def score(net, dense, ids):
        fields = torch.stack([net.bottom(dense), net.bag(ids), net.table(ids[:, 0] % 7)], 1)
        pairs = torch.einsum("bie,bje->bij", fields, fields).triu(1).flatten(1)
        return torch.sigmoid(net.top(pairs))

    layers = {"bottom": nn.Linear(5, 8), "bag": nn.EmbeddingBag(30, 8), "table": nn.Embedding(7, 8)}
    return Network(score, top=nn.Linear(9, 1), **layers), (
        torch.randn(3, 5),
        torch.randint(30, (3, 4)),
    )


def classifier_head():
    def decide(_net, x):
        best, where = x.softmax(-1).topk(3)
        spread = torch.cat([x.std(1), x.logsumexp(1), x.gather(1, where).cumsum(1)[:, -1]])
        return best, where, x.argmin(0), spread, functional.normalize(x), x.sort(1)[0]

    return Network(decide), (torch.randn(4, 10),)


def pools():
    def run(_net, x):
        return (
            functional.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
            functional.avg_pool2d(x, 3, 2, 1, count_include_pad=False),
            *functional.max_pool2d(x, 3, 2, 1, return_indices=True),
            functional.adaptive_avg_pool2d(x, (2, 3)),
            functional.unfold(x, 2, stride=2),
        )

    return Network(run), (torch.randn(1, 3, 8, 9),)


def volume():
    layers = nn.Conv3d(2, 4, 3, padding=1), nn.BatchNorm3d(4), nn.Softplus(), nn.MaxPool3d(2)
    return chain(*layers, nn.ConvTranspose3d(4, 2, 2, 2)), (torch.randn(1, 2, 4, 6, 5),)


def assignments():
    def run(_net, x, position):
        y = x.clone()
        y[:, 1:3] = x[:, :2].flip(1) * 2
        y[0, ::2, 1] = 0
        masked = y.roll(1, 2).masked_fill(x > 1, -1).clamp(min=-0.5)
        return (
            masked.repeat(1, 2, 1),
            x[:, position],
            torch.atan2(x, y),
            (x * 3).floor().long().div(2, rounding_mode="floor"),
        )

    return Network(run), (torch.randn(2, 5, 4), torch.tensor([4, -2]))
