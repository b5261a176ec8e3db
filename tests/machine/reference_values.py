"""What each computing instruction gives, in plain NumPy. It takes nothing from the table.

Every register is an array of bytes: 4 for a scalar, and 0 or 255 for each bit of a mask.
"""

import numpy as np

i8, u8, i16, u16, i32, u32 = np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32
i64, f16, f32, f64 = np.int64, np.float16, np.float32, np.float64
TYPES = {"40": f32, "20": f16, "32": i32, "u32": u32, "s8": i8, "u8": u8, "s16": i16, "u16": u16}
VALUES = {}
"""By name: the type of the inputs, and the function of them."""


def define(names, dtype, function):
    for name in names.split():
        VALUES[name] = (dtype, function)


def compute(name, inputs, vector_bytes):
    """The bytes of each result, before any padding to the width of its register."""
    dtype, function = VALUES[name.removesuffix(".o")]
    inputs = [value.view(dtype) for value in inputs]
    with np.errstate(all="ignore"):
        if name == "mfirst":
            results = mask(np.arange(vector_bytes) < inputs[0], 1)
        elif name == "vsplat.32":
            results = np.tile(inputs[0], vector_bytes // 4)
        else:
            results = function(*inputs)
    results = results if isinstance(results, tuple) else (results,)
    return [one_nan(np.ascontiguousarray(result)).view(u8) for result in results]


def one_nan(x):
    return np.where(np.isnan(x), x.dtype.type(np.nan), x) if x.dtype.kind == "f" else x


def mask(truth, lane_bytes=4):
    return np.repeat(truth, lane_bytes).astype(u8) * u8(255)


def fused(x, y, z):
    product, addend = x.astype(f64) * y.astype(f64), z.astype(f64)
    total = product + addend
    # Where the double is not the exact sum, make it odd, so that it cannot look like a tie.
    large, small = np.where(abs(product) > abs(addend), (product, addend), (addend, product))
    error = small - (total - large)
    nudge = np.isfinite(total) & (error != 0) & (total.view(i64) % 2 == 0)
    return np.where(nudge, np.nextafter(total, error * np.inf), total).astype(z.dtype)


def least(x, y):
    if x.dtype.kind != "f":
        return np.minimum(x, y)
    return np.where(x == y, np.where(np.signbit(x), x, y), np.minimum(x, y))


def greatest(x, y):
    return -least(-x, -y) if x.dtype.kind == "f" else np.maximum(x, y)


def preferring_numbers(function):
    return lambda x, y: np.where(np.isnan(x), y, np.where(np.isnan(y), x, function(x, y)))


def clamp(x, dtype):
    limits = np.iinfo(dtype)
    return np.clip(np.nan_to_num(x.astype(f64)), limits.min, limits.max).astype(dtype)


def count(y):
    return np.minimum(y.view(u32), 40).astype(i64)


def shift_left(x, y):
    return (x.astype(i64) << count(y)).astype(x.dtype)


def shift_right(x, y):
    return (x.astype(i64) >> count(y)).astype(x.dtype)


def quotient(x, y):
    exact = np.trunc(x.astype(f64) / np.where(y == 0, 1, y)).astype(i64)
    return np.where(y == 0, -1, exact).astype(x.dtype)


def twelve_bits(x):
    fraction, exponent = np.frexp(abs(x).astype(f64))
    step = np.ldexp(1.0, np.maximum(exponent, -125) - 12)
    rounded = np.floor(np.ldexp(fraction, exponent) / step + 0.5) * step
    return np.copysign(rounded, x).astype(f32)


def dot(x, y, total=None):
    group = 4 // x.itemsize
    sums = (x.astype(i64) * y.astype(i64)).reshape(-1, group).sum(axis=1)
    return (sums + (0 if total is None else total.view(i32))).astype(i32)


def across(function):
    def reduce(x):
        lanes = len(x)
        while len(x) > 1:
            x = function(*np.split(x, 2))
        return np.repeat(x, lanes)

    return reduce


def widening(even, odd, x, y):
    return fused(x[0::2], y[0::2], even.view(f32)), fused(x[1::2], y[1::2], odd.view(f32))


define("mfirst", i32, None)
define("vsplat.32", u32, None)
define("mov vmov mmov vfrommask", u8, np.copy)
define("vtomask", u8, lambda x: mask(x != 0, 1))
define("mnot", u8, np.invert)
define("and vand mand", u8, np.bitwise_and)
define("or vor mor", u8, np.bitwise_or)
define("xor vxor mxor", u8, np.bitwise_xor)
define("sel", i32, np.where)
define("vsel", u8, np.where)
define("abs", i32, np.abs)
define("clz", u32, lambda x: u32([32 - int(x[0]).bit_length()]))
define("sext.8", i8, lambda x: x[:1].astype(i32))
define("sext.16", i16, lambda x: x[:1].astype(i32))
define("shl vshl.32", u32, shift_left)
define("shr vshr.32", i32, shift_right)
define("shru vshr.u32", u32, shift_right)
define("vshrr.32", i32, lambda x, y: np.floor(x / 2.0 ** count(y) + 0.5).astype(i32))
define("mulh", i32, lambda x, y: i32([int(x[0]) * int(y[0]) >> 32]))
define("mulhu", u32, lambda x, y: u32([int(x[0]) * int(y[0]) >> 32]))
define("mulhr vmulh.32", i32, lambda x, y: clamp((x.astype(i64) * y + 2**30) // 2**31, i32))
for suffix, dtype in (("", i32), ("u", u32)):
    define(f"div{suffix}", dtype, quotient)
    define(f"rem{suffix}", dtype, lambda x, y: x - quotient(x, y) * y)

for stem, function in (("add", np.add), ("sub", np.subtract), ("min", least), ("max", greatest)):
    define(f"{stem} v{stem}.32", i32, function)
    define(f"f{stem} v{stem}.40", f32, function)
    define(f"v{stem}.20", f16, function)
for stem, function in (("min", least), ("max", greatest)):
    define(f"{stem}u v{stem}.u32", u32, function)
    define(f"f{stem}num", f32, preferring_numbers(function))
for stem, function in (("vsum", np.add), ("vminall", least), ("vmaxall", greatest)):
    define(f"{stem}.40", f32, across(function))
    define(f"{stem}.32", i32, across(function))

TESTS = {"eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal}
for stem, test in TESTS.items():
    for name, dtype in ((f"cmp.{stem}", i32), (f"fcmp.{stem}", f32), (f"cmp.{stem}u", u32)):
        define(name, dtype, lambda x, y, test=test: test(x, y).astype(i32))
    for suffix in ("40", "32", "u32"):
        define(f"vcmp.{stem}.{suffix}", TYPES[suffix], lambda x, y, test=test: mask(test(x, y)))
define("fcmp.un", f32, lambda x, y: (np.isnan(x) | np.isnan(y)).astype(i32))

define("mul vmul.32", i32, np.multiply)
define("fmul vfmul.40", f32, np.multiply)
define("vfmul.20", f16, np.multiply)
define("fmac vfmac.40", f32, lambda total, x, y: fused(x, y, total))
define("fmsb vfmsb.40", f32, lambda total, x, y: fused(-x, y, total))
define("vfmac.20", f16, lambda total, x, y: fused(x, y, total))
define("vfmacw.20", f16, widening)
define("vfmul.10", i8, dot)
define("vfmac.10", i8, lambda total, x, y: dot(x, y, total))
define("vfmac.10.us", i8, lambda total, x, y: dot(x.view(u8), y, total))
define("vfmac.10.uu", u8, lambda total, x, y: dot(x, y, total))
define("vmac.16", i16, lambda total, x, y: dot(x, y, total))
define("fdiv", f32, np.divide)
define("fsqrt", f32, np.sqrt)
define("frecip vrecip.40", f32, lambda x: twelve_bits(1 / x))
define("frsqrt vrsqrt.40", f32, lambda x: twelve_bits(1 / np.sqrt(x)))

define("fround vround.40", f32, np.rint)
define("ffloor vfloor.40", f32, np.floor)
define("fceil vceil.40", f32, np.ceil)
define("ftrunc", f32, np.trunc)
for suffix in ("32", "u32"):
    dtype = TYPES[suffix]
    define(f"fcvt.40.{suffix} vcvt.40.{suffix}", dtype, lambda x: x.astype(f32))
    define(f"fcvt.{suffix}.40 vcvt.{suffix}.40", f32, lambda x, dtype=dtype: clamp(x, dtype))
for suffix in ("s8", "u8", "s16", "u16"):
    dtype = TYPES[suffix]
    define(f"vwiden.{suffix}", dtype, lambda x: x[: x.nbytes // 4].astype(i32))
    define(f"vnarrow.{suffix}", i32, lambda x, dtype=dtype: clamp(x, dtype))
define("fcvt.40.20 vwiden.20", f16, lambda x: x[: len(x) // 2].astype(f32))
define("fcvt.20.40 vnarrow.20", f32, lambda x: x.astype(f16))

define("vperm.32 vextract.32", u32, lambda x, index: x[index % len(x)])
define("vperm.8", u8, lambda x, index: x[index.astype(i32) % len(x)])
define("vcvt.40.s8", i8, lambda x: x[: len(x) // 4].astype(f32))
define("vperm.16", u16, lambda x, index: x[index % len(x)])
define("vperm2.32", u32, lambda x, y, index: np.concatenate([x, y])[index % (2 * len(x))])
