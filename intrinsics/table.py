"""The instruction table. Everything that knows an instruction learns it here.

A row is a name, the element type as which the inputs are read, and the meaning: an expression over
the inputs `a`, `b`, `c`, `d`, applied to every lane. `FUNCTIONS` explains the words in it.

An instruction's number is its section's base plus its place there. Objects hold those numbers, so
a new instruction goes at the end of its section.
"""

from rowcast.intrinsics.opcode import Effect, Latency, Opcode, OperandKind, Slot

FUNCTIONS = {
    "i32(x), f32(x), ...": "Converts. Float to integer truncates and saturates, and NaN gives 0.",
    "view(x, T)": "The same bits, read as elements of type T.",
    "saturate(x, T)": "Clamps an integer to the range of T, and converts it.",
    "fma(x, y, z)": "x * y + z, rounded once.",
    "min, max": "NaN propagates, and -0 is less than +0. `minnum` and `maxnum` prefer a number.",
    "x << n, x >> n": "n is unsigned. A count of the width or more shifts everything out.",
    "x / y, x % y": "Integers divide as in C; x / 0 is -1 and x % 0 is x.",
    "estimate(x)": "x rounded to 12 significant bits, ties away from zero.",
    "even(x), odd(x)": "Every other element.",
    "sum_groups(x, n)": "The sums of each n neighbouring elements.",
    "fold(f, x)": "Combines the low half with the high half by f, until one element is left.",
    "first(x)": "As many of the first elements as the machine has 32-bit lanes.",
    "splat(x)": "x in every element of a register.",
    "join(x, y)": "The elements of x, then those of y.",
    "x[i]": "The element, or elements, at i modulo the length of x.",
    "byte_index()": "0, 1, 2, ... for each byte of a vector.",
    "memory": "What the address holds. Masked-off bytes read as 0.",
    "round(x)": "To the nearest integer, ties to even.",
    "take_overflow()": "The overflow flag, as 0 or 1, which is then cleared.",
    "call(x)": "Jumps to x, and leaves the number of the next bundle in `lr`.",
    "start_loop(level, start, count)": "Sets a hardware loop's first bundle and its count.",
    "queue(to, from, bytes, rows, to_step, from_step, planes, to_step, from_step)": (
        "Queues a transfer, and gives its ticket. The steps are signed, in bytes."
    ),
}

_Row = tuple[str, str, str]


def _group(
    shape: str,
    slot: Slot,
    latency: Latency,
    *rows: _Row,
    effect: Effect = Effect.NONE,
    intrinsic: bool = False,
    size: int | None = None,
    macs: int = 0,
) -> list[Opcode]:
    """Instructions of one shape, written `results <- inputs` in `OperandKind`'s letters."""
    results, inputs = (tuple(map(OperandKind, side.split())) for side in shape.split("<-"))
    intrinsic = intrinsic or bool({OperandKind.VECTOR, OperandKind.MASK} & {*results, *inputs})
    return [
        Opcode(name, results, inputs, slot, latency, element, text, effect, intrinsic, size, macs)
        for name, element, text in rows
    ]


def _load(shape: str, size: int | None, *rows: _Row, slot: Slot = Slot.MEMORY) -> list[Opcode]:
    return _group(shape, slot, Latency.LOAD, *rows, effect=Effect.LOAD, size=size)


def _store(shape: str, size: int | None, *rows: _Row, slot: Slot = Slot.STORE) -> list[Opcode]:
    return _group(shape, slot, Latency.INTEGER, *rows, effect=Effect.STORE, size=size)


def _control(shape: str, slot: Slot, effect: Effect, *rows: _Row) -> list[Opcode]:
    intrinsic = effect in (Effect.DMA, Effect.WAIT, Effect.TRAP)
    return _group(shape, slot, Latency.INTEGER, *rows, effect=effect, intrinsic=intrinsic)


_ROUNDING_HIGH = "saturate((i64(a) * i64(b) + 0x40000000) >> 31, i32)"

# fmt: off
_SCALAR = [
    *_group("r <- x", Slot.SCALAR, Latency.INTEGER,
        ("mov",         "i32", "a"),
        ("abs",         "i32", "abs(a)"),
        ("clz",         "u32", "leading_zeros(a)"),
        ("sext.8",      "i32", "i32(i8(a))"),
        ("sext.16",     "i32", "i32(i16(a))")),
    *_group("r <- x x", Slot.SCALAR, Latency.INTEGER,
        ("add",         "i32", "a + b"),
        ("sub",         "i32", "a - b"),
        ("and",         "i32", "a & b"),
        ("or",          "i32", "a | b"),
        ("xor",         "i32", "a ^ b"),
        ("shl",         "u32", "a << b"),
        ("shr",         "i32", "a >> b"),
        ("shru",        "u32", "a >> b"),
        ("min",         "i32", "min(a, b)"),
        ("max",         "i32", "max(a, b)"),
        ("minu",        "u32", "min(a, b)"),
        ("maxu",        "u32", "max(a, b)"),
        ("cmp.eq",      "i32", "a == b"),
        ("cmp.ne",      "i32", "a != b"),
        ("cmp.lt",      "i32", "a < b"),
        ("cmp.le",      "i32", "a <= b"),
        ("cmp.ltu",     "u32", "a < b"),
        ("cmp.leu",     "u32", "a <= b"),
        ("fcmp.eq",     "f32", "a == b"),
        ("fcmp.ne",     "f32", "a != b"),
        ("fcmp.lt",     "f32", "a < b"),
        ("fcmp.le",     "f32", "a <= b"),
        ("fcmp.un",     "f32", "(a != a) | (b != b)"),
        ("fmin",        "f32", "min(a, b)"),
        ("fmax",        "f32", "max(a, b)"),
        ("fminnum",     "f32", "minnum(a, b)"),
        ("fmaxnum",     "f32", "maxnum(a, b)")),
    *_group("r <- r x x", Slot.SCALAR, Latency.INTEGER,
        ("sel",         "i32", "b if a != 0 else c")),
    *_group("r <- x x", Slot.SCALAR, Latency.MULTIPLY,
        ("mul",         "i32", "a * b"),
        ("mulh",        "i32", "i32((i64(a) * i64(b)) >> 32)"),
        ("mulhu",       "u32", "u32((u64(a) * u64(b)) >> 32)")),
    *_group("r <- x x", Slot.SCALAR, Latency.MULTIPLY,
        ("mulhr",       "i32", _ROUNDING_HIGH), intrinsic=True),
    *_group("r <- x x", Slot.DIVIDE, Latency.DIVIDE,
        ("div",         "i32", "a / b"),
        ("divu",        "u32", "a / b"),
        ("rem",         "i32", "a % b"),
        ("remu",        "u32", "a % b"),
        ("fdiv",        "f32", "a / b")),
    *_group("r <- x", Slot.DIVIDE, Latency.DIVIDE,
        ("fsqrt",       "f32", "sqrt(a)")),
    *_group("r <- x x", Slot.SCALAR, Latency.FLOAT,
        ("fadd",        "f32", "a + b"),
        ("fsub",        "f32", "a - b"),
        ("fmul",        "f32", "a * b")),
    *_group("r <- x r x", Slot.SCALAR, Latency.FLOAT,
        ("fmac",        "f32", "fma(b, c, a)"),
        ("fmsb",        "f32", "fma(-b, c, a)")),
    *_group("r <- x", Slot.SCALAR, Latency.FLOAT,
        ("fround",      "f32", "round(a)"),
        ("ffloor",      "f32", "floor(a)"),
        ("fceil",       "f32", "ceil(a)"),
        ("ftrunc",      "f32", "trunc(a)"),
        ("fcvt.40.32",  "i32", "f32(a)"),
        ("fcvt.40.u32", "u32", "f32(a)"),
        ("fcvt.32.40",  "f32", "i32(a)"),
        ("fcvt.u32.40", "f32", "u32(a)"),
        ("fcvt.40.20",  "u32", "f32(view(u16(a), f16))"),
        ("fcvt.20.40",  "f32", "f16(a)")),
    *_group("r <- x", Slot.SCALAR, Latency.ESTIMATE,
        ("frecip",      "f32", "estimate(1 / a)"),
        ("frsqrt",      "f32", "estimate(1 / sqrt(a))"), intrinsic=True),
    *_group("r <- x", Slot.SCALAR, Latency.FLOAT,
        ("fcvt.20.40.o", "f32", "f16(a)"), intrinsic=True),
    *_group("r <-", Slot.SCALAR, Latency.INTEGER,
        ("overflow",    "u32", "take_overflow()"), effect=Effect.FLAG, intrinsic=True),
]

# A branch's meaning is the condition on which it goes to its last operand.
_CONTROL = [
    *_control("<- r x x", Slot.BRANCH, Effect.BRANCH,
        ("beq",    "i32", "a == b"),
        ("bne",    "i32", "a != b"),
        ("blt",    "i32", "a < b"),
        ("ble",    "i32", "a <= b"),
        ("bgt",    "i32", "a > b"),
        ("bge",    "i32", "a >= b"),
        ("bltu",   "u32", "a < b"),
        ("bleu",   "u32", "a <= b"),
        ("bgtu",   "u32", "a > b"),
        ("bgeu",   "u32", "a >= b")),
    *_control("<- x",   Slot.BRANCH, Effect.BRANCH, ("jump",  "u32", "jump(a)")),
    *_control("<- x",   Slot.BRANCH, Effect.CALL,   ("call",  "u32", "call(a)")),
    *_control("<-",     Slot.BRANCH, Effect.RETURN, ("ret",   "u32", "return_to(lr)")),
    *_control("<- x",   Slot.BRANCH, Effect.TRAP,   ("trap",  "u32", "trap(a)")),
    *_control("<- x x", Slot.SCALAR, Effect.LOOP,
        ("loop0",  "u32", "start_loop(0, a, b)"),
        ("loop1",  "u32", "start_loop(1, a, b)")),
]

# A store's meaning is what it writes.
_MEMORY = [
    *_load("r <- p", 1, ("load.s8",   "i8",  "i32(memory)"), ("load.u8",  "u8",  "memory")),
    *_load("r <- p", 2, ("load.s16",  "i16", "i32(memory)"), ("load.u16", "u16", "memory")),
    *_load("r <- p", 4, ("load.32",   "u32", "memory")),
    *_load("v <- p", 2, ("vloadr.16", "u16", "splat(memory)")),
    *_load("v <- p", 4, ("vloadr.32", "u32", "splat(memory)")),
    *_load("v <- p", 8, ("vloadr.64", "u64", "splat(memory)")),
    *_load("v <- p",   None, ("vload.32",   "u32", "memory")),
    *_load("v <- p m", None, ("vloadm.32",  "u32", "memory")),
    *_load("v <- p",   None, ("vloadu.32",  "u32", "memory"), slot=Slot.UNALIGNED_LOAD),
    *_load("v <- p m", None, ("vloadum.32", "u32", "memory"), slot=Slot.UNALIGNED_LOAD),
    *_store("<- r p", 1, ("store.8",  "u32", "u8(a)")),
    *_store("<- r p", 2, ("store.16", "u32", "u16(a)")),
    *_store("<- r p", 4, ("store.32", "u32", "a")),
    *_store("<- v p",   None, ("vstore.32",   "u32", "a")),
    *_store("<- v p m", None, ("vstorem.32",  "u32", "a")),
    *_store("<- v p",   None, ("vstoreu.32",  "u32", "a"), slot=Slot.UNALIGNED_STORE),
    *_store("<- v p m", None, ("vstoreum.32", "u32", "a"), slot=Slot.UNALIGNED_STORE),
    *_control("r <- r r r", Slot.MEMORY, Effect.DMA,
        ("dma.1d",   "u32", "queue(a, b, c, 1, 0, 0, 1, 0, 0)")),
    *_control("r <- r r r r r r", Slot.MEMORY, Effect.DMA,
        ("dma.2d",   "u32", "queue(a, b, c, d, e, f, 1, 0, 0)")),
    *_control("r <- r r r r r r r r r", Slot.MEMORY, Effect.DMA,
        ("dma.3d",   "u32", "queue(a, b, c, d, e, f, g, h, i)")),
    *_control("<- x", Slot.MEMORY, Effect.WAIT,
        ("dma.wait", "u32", "wait(a)")),
]

_MULTIPLY = [
    *_group("v <- v v", Slot.MULTIPLY, Latency.FLOAT,
        ("vfmul.40",    "f32", "a * b"), macs=1),
    *_group("v <- v v v", Slot.MULTIPLY, Latency.FLOAT,
        ("vfmac.40",    "f32", "fma(b, c, a)"),
        ("vfmsb.40",    "f32", "fma(-b, c, a)"), macs=1),
    *_group("v <- v v", Slot.MULTIPLY, Latency.FLOAT,
        ("vfmul.20",    "f16", "a * b"), macs=2),
    *_group("v <- v v v", Slot.MULTIPLY, Latency.FLOAT,
        ("vfmac.20",    "f16", "fma(b, c, a)"), macs=2),
    *_group("v v <- v v v v", Slot.MULTIPLY, Latency.FLOAT,
        ("vfmacw.20",   "f16", "fma(even(f32(c)), even(f32(d)), view(a, f32)), "
                               "fma(odd(f32(c)), odd(f32(d)), view(b, f32))"), macs=2),
    *_group("v <- v v", Slot.MULTIPLY, Latency.VECTOR_MULTIPLY,
        ("vfmul.10",    "i8",  "sum_groups(i32(a) * i32(b), 4)"), macs=4),
    *_group("v <- v v v", Slot.MULTIPLY, Latency.VECTOR_MULTIPLY,
        ("vfmac.10",    "i8",  "view(a, i32) + sum_groups(i32(b) * i32(c), 4)"),
        ("vfmac.10.us", "i8",  "view(a, i32) + sum_groups(i32(view(b, u8)) * i32(c), 4)"),
        ("vfmac.10.uu", "u8",  "view(a, i32) + sum_groups(i32(b) * i32(c), 4)"), macs=4),
    *_group("v <- v v v", Slot.MULTIPLY, Latency.VECTOR_MULTIPLY,
        ("vmac.16",     "i16", "view(a, i32) + sum_groups(i32(b) * i32(c), 2)"), macs=2),
    *_group("v <- v v", Slot.MULTIPLY, Latency.VECTOR_MULTIPLY,
        ("vmul.32",     "i32", "a * b"),
        ("vmulh.32",    "i32", _ROUNDING_HIGH), macs=1),
    *_group("v <- v v", Slot.EITHER_VECTOR, Latency.FLOAT,
        ("vadd.40",     "f32", "a + b"),
        ("vsub.40",     "f32", "a - b"),
        ("vadd.20",     "f16", "a + b"),
        ("vsub.20",     "f16", "a - b")),
    *_group("v <- v v v", Slot.MULTIPLY, Latency.FLOAT,
        ("vfmac.20.o",  "f16", "fma(b, c, a)"), macs=2),
]

# A comparison sets the mask bit of every byte of its lane.
_ALU = [
    *_group("v <- v", Slot.ALU, Latency.VECTOR_INTEGER,
        ("vmov",        "u32", "a")),
    *_group("v <- v v", Slot.ALU, Latency.VECTOR_INTEGER,
        ("vadd.32",     "i32", "a + b"),
        ("vsub.32",     "i32", "a - b"),
        ("vmin.40",     "f32", "min(a, b)"),
        ("vmax.40",     "f32", "max(a, b)"),
        ("vmin.20",     "f16", "min(a, b)"),
        ("vmax.20",     "f16", "max(a, b)"),
        ("vmin.32",     "i32", "min(a, b)"),
        ("vmax.32",     "i32", "max(a, b)"),
        ("vmin.u32",    "u32", "min(a, b)"),
        ("vmax.u32",    "u32", "max(a, b)"),
        ("vand",        "u32", "a & b"),
        ("vor",         "u32", "a | b"),
        ("vxor",        "u32", "a ^ b"),
        ("vshl.32",     "u32", "a << b"),
        ("vshr.32",     "i32", "a >> b"),
        ("vshr.u32",    "u32", "a >> b"),
        ("vshrr.32",    "i32", "a if b == 0 else (a >> b) + ((a >> (b - 1)) & 1)")),
    *_group("m <- v v", Slot.ALU, Latency.VECTOR_INTEGER,
        ("vcmp.eq.40",  "f32", "a == b"),
        ("vcmp.ne.40",  "f32", "a != b"),
        ("vcmp.lt.40",  "f32", "a < b"),
        ("vcmp.le.40",  "f32", "a <= b"),
        ("vcmp.eq.32",  "i32", "a == b"),
        ("vcmp.ne.32",  "i32", "a != b"),
        ("vcmp.lt.32",  "i32", "a < b"),
        ("vcmp.le.32",  "i32", "a <= b"),
        ("vcmp.lt.u32", "u32", "a < b"),
        ("vcmp.le.u32", "u32", "a <= b")),
    *_group("v <- m v v", Slot.ALU, Latency.VECTOR_INTEGER,
        ("vsel",        "u8",  "b if a else c")),
    *_group("m <- m m", Slot.ALU, Latency.VECTOR_INTEGER,
        ("mand",        "u8",  "a & b"),
        ("mor",         "u8",  "a | b"),
        ("mxor",        "u8",  "a ^ b")),
    *_group("m <- m", Slot.ALU, Latency.VECTOR_INTEGER,
        ("mmov",        "u8",  "a"),
        ("mnot",        "u8",  "~a")),
    *_group("v <- m", Slot.ALU, Latency.VECTOR_INTEGER,
        ("vfrommask",   "u8",  "-u8(a)")),
    *_group("m <- v", Slot.ALU, Latency.VECTOR_INTEGER,
        ("vtomask",     "u8",  "a != 0")),
    *_group("m <- x", Slot.ALU, Latency.PERMUTE,
        ("mfirst",      "i32", "byte_index() < a")),
    *_group("v <- v", Slot.ALU, Latency.FLOAT,
        ("vcvt.40.32",  "i32", "f32(a)"),
        ("vcvt.40.u32", "u32", "f32(a)"),
        ("vcvt.32.40",  "f32", "i32(a)"),
        ("vcvt.u32.40", "f32", "u32(a)"),
        ("vround.40",   "f32", "round(a)"),
        ("vfloor.40",   "f32", "floor(a)"),
        ("vceil.40",    "f32", "ceil(a)"),
        ("vwiden.s8",   "i8",  "i32(first(a))"),
        ("vwiden.u8",   "u8",  "i32(first(a))"),
        ("vwiden.s16",  "i16", "i32(first(a))"),
        ("vwiden.u16",  "u16", "i32(first(a))"),
        ("vwiden.20",   "f16", "f32(first(a))"),
        ("vnarrow.s8",  "i32", "saturate(a, i8)"),
        ("vnarrow.u8",  "i32", "saturate(a, u8)"),
        ("vnarrow.s16", "i32", "saturate(a, i16)"),
        ("vnarrow.u16", "i32", "saturate(a, u16)"),
        ("vnarrow.20",  "f32", "f16(a)")),
    *_group("v <- x", Slot.ALU, Latency.PERMUTE,
        ("vsplat.32",   "u32", "splat(a)")),
    *_group("v <- v v", Slot.ALU, Latency.PERMUTE,
        ("vperm.32",    "u32", "a[b]"),
        ("vperm.16",    "u16", "a[b]")),
    *_group("v <- v v v", Slot.ALU, Latency.PERMUTE,
        ("vperm2.32",   "u32", "join(a, b)[c]")),
    *_group("r <- v x", Slot.ALU, Latency.PERMUTE,
        ("vextract.32", "u32", "a[b]")),
    *_group("v <- v", Slot.ALU, Latency.REDUCE,
        ("vsum.40",     "f32", "splat(fold(add, a))"),
        ("vsum.32",     "i32", "splat(fold(add, a))"),
        ("vmaxall.40",  "f32", "splat(fold(max, a))"),
        ("vmaxall.32",  "i32", "splat(fold(max, a))"),
        ("vminall.40",  "f32", "splat(fold(min, a))"),
        ("vminall.32",  "i32", "splat(fold(min, a))")),
    *_group("v <- v", Slot.ALU, Latency.ESTIMATE,
        ("vrecip.40",   "f32", "estimate(1 / a)"),
        ("vrsqrt.40",   "f32", "estimate(1 / sqrt(a))")),
    *_group("v <- v", Slot.ALU, Latency.FLOAT,
        ("vnarrow.20.o", "f32", "f16(a)")),
    *_group("v <- v v", Slot.ALU, Latency.PERMUTE,
        ("vperm.8",     "u8",  "a[b]")),
    *_group("v <- v", Slot.ALU, Latency.FLOAT,
        ("vcvt.40.s8",  "i8",  "f32(first(a))")),
]
# fmt: on

SECTIONS = {
    "Scalar": _SCALAR,
    "Control": _CONTROL,
    "Memory": _MEMORY,
    "Vector multiply": _MULTIPLY,
    "Vector ALU": _ALU,
}
_SECTION_SPACING = 0x100

NUMBERS: dict[Opcode, int] = {
    opcode: _SECTION_SPACING * section + place
    for section, opcodes in enumerate(SECTIONS.values(), start=1)
    for place, opcode in enumerate(opcodes)
}
OPCODES: dict[str, Opcode] = {opcode.name: opcode for opcode in NUMBERS}
INTRINSICS: dict[str, Opcode] = {name: op for name, op in OPCODES.items() if op.intrinsic}
