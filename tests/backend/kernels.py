"""LLVM IR for the loops that the lowering writes, at any size."""

from tests.backend.support import DSP, module

VECTOR = DSP.vector_bytes


class Kernel:
    """Straight-line code and counted loops, in one function."""

    def __init__(self):
        self.lines, self.block, self.count = [], "entry", 0

    def value(self, text):
        self.count += 1
        self.lines.append(f"%v{self.count} = {text}")
        return f"%v{self.count}"

    def at(self, pointer, offset):
        return self.value(f"getelementptr i8, ptr {pointer}, i32 {offset}")

    def op(self, name, *vectors):
        return self.value(f"call $V @llvm.dsp.{name}({', '.join(f'$V {v}' for v in vectors)})")

    def splat(self, bits):
        return self.value(f"call $V @llvm.dsp.vsplat.32(i32 {bits})")

    def load(self, pointer, offset=0, name="vload.32"):
        return self.value(f"call $V @llvm.dsp.{name}(ptr {self.at(pointer, offset)})")

    def store(self, vector, pointer, offset=0):
        address = self.at(pointer, offset)
        self.lines.append(f"call void @llvm.dsp.vstore.32($V {vector}, ptr {address})")

    def loop(self, trips, pointers, vectors, body):
        """A pointer is a start and a step. `body(pointers, vectors)` gives the next vectors."""
        self.count += 1
        name, before = f"loop{self.count}", self.block
        starts = [("i32", 0), *(("ptr", p) for p, _ in pointers), *(("$V", v) for v in vectors)]
        counter, *carried = phis = [f"%{name}.{n}" for n in range(len(starts))]
        self.lines += [f"br label %{name}", f"{name}:"]
        top = len(self.lines)
        self.lines.append(f"%{name}.go = icmp slt i32 {counter}, {trips}")
        self.lines += [f"br i1 %{name}.go, label %{name}.body, label %{name}.end", f"{name}.body:"]
        self.block = f"{name}.body"
        updated = body(carried[: len(pointers)], carried[len(pointers) :]) or []
        stepped = [self.at(phi, step) for phi, (_, step) in zip(carried, pointers, strict=False)]
        nexts = [self.value(f"add i32 {counter}, 1"), *stepped, *updated]
        self.lines[top:top] = [
            f"{phi} = phi {kind} [{start}, %{before}], [{following}, %{self.block}]"
            for phi, (kind, start), following in zip(phis, starts, nexts, strict=True)
        ]
        self.lines += [f"br label %{name}", f"{name}.end:"]
        self.block = f"{name}.end"
        return carried[len(pointers) :]

    def text(self, **sizes):
        variables = [
            f"@{n} = global [{s} x i8] zeroinitializer, align 256" for n, s in sizes.items()
        ]
        return module(
            "\n".join([*variables, "define void @main() {\nentry:", *self.lines, "ret void }"])
        )


def product(blocks, rows, columns, depth):
    """c = relu(a b + bias), in blocks of `rows` rows by all `columns` vectors."""
    kernel, row = Kernel(), columns * VECTOR

    def step(pointers, sums):
        b = [kernel.load(pointers[1], n * VECTOR) for n in range(columns)]
        updated = []
        for m in range(rows):
            a = kernel.load(pointers[0], 4 * m * depth, "vloadr.32")
            updated += [
                kernel.op("vfmac.40", sums[m * columns + n], a, b[n]) for n in range(columns)
            ]
        return updated

    def block(pointers, _):
        bias = [kernel.load("@bias", n * VECTOR) for n in range(columns)]
        sums = kernel.loop(depth, [(pointers[0], 4), ("@b", row)], bias * rows, step)
        for number, total in enumerate(sums):
            kernel.store(kernel.op("vmax.40", total, kernel.splat(0)), pointers[1], number * VECTOR)

    kernel.loop(blocks, [("@a", 4 * rows * depth), ("@c", rows * row)], [], block)
    return kernel.text(a=4 * blocks * rows * depth, b=depth * row, bias=row, c=blocks * rows * row)


def polynomial(trips, degree, source="@x", target="@y"):
    """Horner's rule on integers: a long chain, which needs x all the way."""
    kernel = Kernel()

    def body(pointers, _):
        x = total = kernel.load(pointers[0])
        for coefficient in range(degree):
            total = kernel.op(
                "vadd.32", kernel.op("vmul.32", total, x), kernel.splat(coefficient + 1)
            )
        kernel.store(total, pointers[1])

    kernel.loop(trips, [(source, VECTOR), (target, VECTOR)], [], body)
    return kernel.text(x=(trips + 8) * VECTOR, y=trips * VECTOR)
