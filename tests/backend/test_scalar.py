"""Scalar instructions at every width, against Python's integers and NumPy's floats."""

import itertools
import operator

import numpy as np
import pytest

from tests.backend.support import module, run

EDGES = [0, 1, 2, 7, 31, 32, 33, 100, 127, 128, -1, -2, -128, 2**15, 2**31 - 1, 2**31, 2**32, 2**63]
FLOATS = [0.0, -0.0, 1.5, -2.5, 300.7, -1e10, 3e9, np.inf, np.nan]


def evaluate(body, pairs, dtype, result_dtype):
    """Runs `body`, which makes `%r` from `%a` and `%b`, on each pair in a loop."""
    argument, result = (
        "float" if each == np.float32 else f"i{8 * np.dtype(each).itemsize}"
        for each in (dtype, result_dtype)
    )
    count = len(pairs)
    text = f"""
    @pairs = global [{count} x [2 x {argument}]] zeroinitializer
    @results = global [{count} x {result}] zeroinitializer
    define void @main() {{
    entry:
      br label %loop
    loop:
      %i = phi i32 [0, %entry], [%next, %loop]
      %pa = getelementptr [2 x {argument}], ptr @pairs, i32 %i, i32 0
      %pb = getelementptr [2 x {argument}], ptr @pairs, i32 %i, i32 1
      %a = load {argument}, ptr %pa
      %b = load {argument}, ptr %pb
      {body}
      %pr = getelementptr {result}, ptr @results, i32 %i
      store {result} %r, ptr %pr
      %next = add i32 %i, 1
      %done = icmp eq i32 %next, {count}
      br i1 %done, label %exit, label %loop
    exit:
      ret void
    }}"""
    outcome = run(module(text), inputs={"pairs": np.array(pairs, dtype)})
    return outcome.read("results", result_dtype, count)


def signed(number, bits):
    return number - (number >> bits - 1 << bits)


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def clamp(number, bits):
    return max(-(2 ** (bits - 1)), min(number, 2 ** (bits - 1) - 1))


# The meanings take unsigned a and b, their signed readings s and t, and the width n.
INSTRUCTIONS = {
    "add": "a + b",
    "sub": "a - b",
    "mul": "a * b",
    "and": "a & b",
    "or": "a | b",
    "xor": "a ^ b",
    "shl": "a << b",
    "lshr": "a >> b",
    "ashr": "s >> b",
    "udiv": "a // b",
    "urem": "a % b",
    "sdiv": "quotient(s, t)",
    "srem": "s - t * quotient(s, t)",
}
INTRINSICS = {
    "smin(A, B)": "min(s, t)",
    "umax(A, B)": "max(a, b)",
    "abs(A, i1 false)": "abs(s)",
    "sadd.sat(A, B)": "clamp(s + t, n)",
    "ssub.sat(A, B)": "clamp(s - t, n)",
    "uadd.sat(A, B)": "min(a + b, 2**n - 1)",
    "usub.sat(A, B)": "max(a - b, 0)",
    "ctlz(A, i1 false)": "n - a.bit_length()",
    "cttz(A, i1 false)": "(a & -a).bit_length() - 1 if a else n",
    "ctpop(A)": "a.bit_count()",
    "bitreverse(A)": "int(format(a, f'0{n}b')[::-1], 2)",
    "fshl(A, B, B)": "(a << n | b) << b % n >> n",
    "fshr(A, B, B)": "(a << n | b) >> b % n",
}
RELATIONS = {"eq": "a == b", "ne": "a != b", "ult": "a < b", "uge": "a >= b", "ugt": "a > b"}
RELATIONS |= {"slt": "s < t", "sle": "s <= t", "sgt": "s > t", "sge": "s >= t"}


def check_integers(body, meaning, bits, keep=lambda _b: True):
    numbers = sorted({number % 2**bits for number in EDGES})
    pairs = [(a, b) for a, b in itertools.product(numbers, numbers) if keep(b)]
    dtype = np.dtype(f"u{bits // 8}")
    expected = [
        eval(
            meaning,
            globals(),
            {"a": a, "b": b, "s": signed(a, bits), "t": signed(b, bits), "n": bits},
        )
        % 2**bits
        for a, b in pairs
    ]
    assert evaluate(body, pairs, dtype, dtype).tolist() == expected


@pytest.mark.parametrize(
    ("name", "bits"),
    [
        (name, bits)
        for name in INSTRUCTIONS
        for bits in ([8, 16, 32] if name[1:] in ("div", "rem") else [8, 16, 32, 64])
    ],
)
def test_integer_instruction(name, bits):
    def is_defined(b):
        return b < bits if "sh" in name else b > 0 or name[1:] not in ("div", "rem")

    check_integers(f"%r = {name} i{bits} %a, %b", INSTRUCTIONS[name], bits, is_defined)


@pytest.mark.parametrize("bits", [8, 32])
@pytest.mark.parametrize("call", INTRINSICS)
def test_integer_intrinsic(call, bits):
    text = call.replace("A", f"i{bits} %a").replace("B", f"i{bits} %b").replace("(", f".i{bits}(")
    check_integers(f"%r = call i{bits} @llvm.{text}", INTRINSICS[call], bits)


@pytest.mark.parametrize("bits", [8, 32, 64])
@pytest.mark.parametrize("relation", RELATIONS)
def test_integer_comparison(relation, bits):
    body = f"%c = icmp {relation} i{bits} %a, %b\n%r = sext i1 %c to i{bits}"
    check_integers(body, f"-({RELATIONS[relation]})", bits)


@pytest.mark.parametrize("kind", "ou")
@pytest.mark.parametrize("relation", ["eq", "ne", "lt", "le", "gt", "ge"])
def test_float_comparison(kind, relation):
    pairs = list(itertools.product(FLOATS, FLOATS))
    expected = [
        kind == "u" if np.isnan([a, b]).any() else getattr(operator, relation)(a, b)
        for a, b in pairs
    ]
    body = f"%c = fcmp {kind}{relation} float %a, %b\n%r = zext i1 %c to i8"
    assert evaluate(body, pairs, np.float32, np.uint8).tolist() == expected


@pytest.mark.parametrize(
    ("body", "meaning"),
    [
        ("%r = fdiv float %a, %b", np.divide),
        ("%r = call float @llvm.maximum.f32(float %a, float %b)", np.maximum),
        ("%r = call float @llvm.minnum.f32(float %a, float %b)", np.fmin),
        ("%r = call float @llvm.copysign.f32(float %a, float %b)", np.copysign),
        ("%r = call float @llvm.roundeven.f32(float %a)", lambda a, _: np.rint(a)),
        (
            "%h = fptrunc float %a to half\n"
            "%s = fmul half %h, 0xH4248\n%r = fpext half %s to float",
            lambda a, _: a.astype(np.float16) * np.float16(3.140625),
        ),
        (
            "%n = call i8 @llvm.fptosi.sat.i8.f32(float %a)\n%r = sitofp i8 %n to float",
            lambda a, _: np.trunc(np.nan_to_num(a).clip(-128, 127)),
        ),
    ],
)
def test_float_operation(body, meaning):
    pairs = np.array(list(itertools.product(FLOATS, FLOATS)), np.float32)
    with np.errstate(all="ignore"):
        expected = meaning(*pairs.T)
    np.testing.assert_array_equal(evaluate(body, pairs, np.float32, np.float32), expected)
