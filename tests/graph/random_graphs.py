"""Seeded random graphs that are rich in what the graph passes rewrite."""

import numpy as np

from rowcast.dialects import build


def random_graph(seed):
    """A module, and inputs for it."""
    ops = RandomOps(seed)
    with build.Graph() as graph:
        shape = ops.rng.choice([1, 2, 3, 4, 6], ops.rng.integers(2, 5))
        inputs = {name: ops.normal(shape) for name in "xy"}
        ops.pool += [graph.input(name, shape) for name in "yx"]
        graph.output("last", ops.grow(ops.pool[-1], steps=14))
        if ops.chance(0.3):
            graph.output("other", ops.pick(ops.pool))
    return graph.module, inputs


class RandomOps:
    """Each `op_` method applies one kind of op, if the tensor suits it."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.pool = []

    def grow(self, x, steps):
        rules = [getattr(self, name) for name in dir(self) if name.startswith("op_")]
        for _ in range(steps):
            if x.ndim == 0:
                x = x[None]
            result = self.pick(rules)(x)
            if 0 < result.size <= 4096 and result.ndim <= 6:
                x = result
                self.pool.append(x)
        return x

    def chance(self, probability):
        return self.rng.random() < probability

    def pick(self, items):
        return items[self.rng.integers(len(items))]

    def normal(self, shape):
        return self.rng.standard_normal(shape).astype(np.float32)

    def axis(self, x):
        return int(self.rng.integers(x.ndim))

    def ints(self, low, high, count):
        return self.rng.integers(low, high, count).tolist()

    def like(self, x):
        return self.pick([y for y in [x, *self.pool] if y.size == x.size]).reshape(x.shape)

    def op_transpose(self, x):
        return x.transpose(self.rng.permutation(x.ndim))

    def op_reshape(self, x):
        shape, rest = [], x.size
        for _ in range(self.rng.integers(4)):
            shape.append(self.pick([n for n in range(1, 13) if rest % n == 0]))
            rest //= shape[-1]
        return x.reshape([*shape, rest])

    def op_unit_axis(self, x):
        return build.squeeze(x) if self.chance(0.5) else build.expand_dims(x, self.axis(x))

    def op_broadcast(self, x):
        axis = self.axis(x)
        return build.broadcast_to(build.expand_dims(x, axis), (*x.shape[:axis], 2, *x.shape[axis:]))

    def op_slice(self, x):
        axis = self.axis(x)
        start, stop = sorted(self.ints(0, x.shape[axis] + 1, 2))
        return build.slice_axis(x, axis, start, stop + 1, self.pick([1, 1, 2]))

    def op_flip(self, x):
        return build.flip(x, self.axis(x))

    def op_pad(self, x):
        low, high = ([self.pick([0, 0, 1, 2, -(n > 2)]) for n in x.shape] for _ in "lh")
        return build.pad(x, low, high, self.pick([0, 0, 1]), int(self.chance(0.1)))

    def op_concatenate(self, x):
        axis = self.axis(x)
        if self.chance(0.3):
            parts = [build.slice_axis(x, axis, *bounds) for bounds in ((0, 1), (1, None))]
            return build.concatenate([*parts, self.like(x)], axis)
        return build.concatenate([self.like(x), x], axis)

    def op_binary(self, x):
        return self.pick([build.add, build.subtract, build.maximum])(x, self.like(x))

    def op_unary(self, x):
        return self.pick([build.tanh, build.negate, build.relu, lambda v: build.tanh(v) ** 2])(x)

    def op_constant(self, x):
        values = self.normal([n if self.chance(0.4) else 1 for n in x.shape])
        return self.pick([build.add, build.subtract, build.multiply, build.divide])(
            x, np.abs(values) + 0.5
        )

    def op_normalise(self, x):
        return x / build.sqrt((x * x).mean(self.axis(x), keepdims=True) + 1)

    def op_reduce(self, x):
        return build.reduce(x, self.pick(["add", "maximum"]), self.axis(x), self.chance(0.5))

    def op_window(self, x):
        window = [self.pick([1, 1, min(n, 2), n]) for n in x.shape]
        return build.reduce_window(x, "maximum", window, self.ints(1, 3, x.ndim))

    def op_dot(self, x):
        axis = self.axis(x)
        weights = self.normal((x.shape[axis], self.pick([1, 3, 4]))) / 2
        if self.chance(0.3):
            return build.dot_general(weights, x, ([0], [axis]))
        product = build.dot_general(x, weights, ([axis], [0]))
        return self.op_constant(self.op_constant(product))

    def op_flatten(self, x):
        flat = x.reshape(self.pick([1, x.shape[0]]), -1)
        return build.tanh(flat @ self.normal((flat.shape[1], 6)) / 8)

    def op_batched_dot(self, x):
        return build.tanh(x @ build.swapaxes(self.like(x), -1, -2)) if x.ndim > 1 else x

    def op_convolution(self, x):
        if x.ndim not in (3, 4):
            return x
        count, groups = x.ndim - 2, self.pick([1, x.shape[1]])
        weights = self.normal((*self.ints(1, 5, count), x.shape[1] // groups, 2 * groups)) / 2
        strides, low, high = self.ints(1, 3, count), self.ints(0, 4, count), self.ints(1, 3, count)
        dilations, x = self.ints(1, 3, count), build.moveaxis(x, 1, -1)
        if self.chance(0.3):
            low = high = 0
        result = build.convolution(x, weights, strides, dilations, low, high, groups)
        return build.moveaxis(result, -1, 1)

    def rows(self, extent):
        if self.chance(0.5):
            return self.rng.permutation(extent)[: self.rng.integers(1, 5)]
        columns = self.pick([n for n in range(1, 7) if extent % n == 0])
        grid = np.arange(extent).reshape(-1, columns)
        return grid[self.rng.integers(len(grid)) :, self.rng.integers(columns) :].reshape(-1)

    def op_gather(self, x):
        axis = self.axis(x)
        rows = self.rows(x.shape[axis]) if self.chance(0.7) else self.ints(-1, 5, (2, 2))
        return build.take(x, rows, axis)

    def op_scatter(self, x):
        rows = self.rows(x.shape[0])
        updates = build.tanh(self.like(x))[: len(rows)]
        return build.scatter(x, rows, updates, self.pick(["replace", "add"]))

    def op_update(self, x):
        axis, start = self.axis(x), np.int32(self.rng.integers(-1, 4))
        row = build.dynamic_slice(self.like(x), start + 1, 1, axis)
        return build.dynamic_update_slice(x, -row, start, axis)

    def op_leaky(self, x):
        return build.where(x < 0, x * self.normal(x.shape[-1:]), x)

    def op_recurrence(self, x):
        if x.ndim < 2:
            return x
        result = self.recurrence(x, self.chance(0.5))
        twin = self.recurrence(self.like(x), self.chance(0.5))
        return result + twin if twin.shape == result.shape else result

    def recurrence(self, x, backwards):
        steps, width = x.shape[0], x.shape[-1]
        weights, bias = self.normal((width + 3, 3)) / 3, self.normal(3)

        def body(carried):
            time, limit, h, history = carried
            at = steps - 1 - time if backwards else time
            both = build.concatenate([build.dynamic_slice(x, at, 1)[0], h], -1)
            h = build.tanh(both @ weights + bias)
            return [time + 1, limit, h, build.dynamic_update_slice(history, h[None], at)]

        h = build.zeros((*x.shape[1:-1], 3))
        initial = [np.int32(0), np.int32(steps), h, build.zeros((steps, *h.shape))]
        time, _, h, history = build.while_loop(lambda c: c[0] < c[1], body, initial)
        return self.pick([h, history, history[-1]]) + time.astype(np.float32)
