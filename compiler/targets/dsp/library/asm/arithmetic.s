# Elementwise arithmetic: out = a OP b. Each operation comes in these forms:
#
#   add_f32           any addresses; three cycles a vector
#   add_f32.aligned   items at vector boundaries; two cycles a vector
#   add_f32.scalar    one word of b for each item, aligned or not as above
#
# `rsubtract` and `rdivide` take their operands the other way round, so that a scalar may be first.

.include "lanewise.inc"

.macro one_instruction op, x, y
    .rept 4, j; { \op v(Z + j), v(\x + j), v(\y + j); refill j }; .endr
.endm

.set zero, v16
.set one, v17
.set exponent, v18
.set mirror, v19
.set smallest, v20
.set S, 21                  # v21..v24

.macro with_zero
    vsplat.32 zero, 0
.endm

# a < 0 ? a * b : a
.macro leak
    each2 vfmul.40, v(Z + j), v(X + j), v(Y + j)
    .rept 4, j
        vcmp.lt.40 m6, v(X + j), zero
        { vsel v(Z + j), m6, v(Z + j), v(X + j); refill j }
    .endr
.endm

# a < 0 ? a + b : a, for indices that count from the end
.macro wrap
    .rept 4, j
        vcmp.lt.32 m6, v(X + j), zero
        vadd.32 v(Z + j), v(X + j), v(Y + j)
        { vsel v(Z + j), m6, v(Z + j), v(X + j); refill j }
    .endr
.endm

.macro for_division
    vsplat.32 exponent, 0x7f800000
    vsplat.32 mirror, 253 << 23
    vsplat.32 smallest, 1 << 23
    vsplat.32 one, 1.0
    vsplat.32 zero, 0
.endm

# Both operands are scaled so that the divisor is near 1. The estimate is refined once, and the
# quotient corrected by its remainder, so one that fp32 can hold is exact. At zeros and infinities
# the correction is NaN, and the first guess is the answer.
.macro quotient top, bottom
    .rept 4, j
        vand v(S + j), v(\bottom + j), exponent
        vsub.32 v(S + j), mirror, v(S + j)
        vmax.32 v(S + j), v(S + j), smallest
    .endr
    each2 vfmul.40, v(\bottom + j), v(\bottom + j), v(S + j)
    .rept 4, j
        { vfmul.40 v(\top + j), v(\top + j), v(S + j); vrecip.40 v(T + j), v(\bottom + j) }
    .endr
    each3 vfmsb.40, v(S + j), one, v(\bottom + j), v(T + j)
    each2 vfmul.40, v(Z + j), v(\top + j), v(T + j)
    each3 vfmac.40, v(T + j), v(T + j), v(T + j), v(S + j)
    each3 vfmsb.40, v(S + j), v(\top + j), v(\bottom + j), v(Z + j)
    .rept 4, j; { vfmac.40 v(S + j), v(Z + j), v(S + j), v(T + j); refill j }; .endr
    .rept 4, j
        vcmp.eq.40 m6, v(S + j), v(S + j)
        vsel v(Z + j), m6, v(S + j), v(Z + j)
    .endr
.endm

.macro divide
    quotient X, Y
.endm

.macro rdivide
    quotient Y, X
.endm

.macro binary name, setup, compute, b_kind, aligned, clamped
    operands VECTOR, \b_kind, \aligned, \clamped
    lanewise \name, \setup, \compute
.endm

.macro forms name, setup, compute, clamped=0
    instance \name,                binary, \setup, \compute, VECTOR, 0, \clamped
    instance \name.aligned,        binary, \setup, \compute, VECTOR, 1, \clamped
    instance \name.scalar,         binary, \setup, \compute, SCALAR, 0, \clamped
    instance \name.scalar.aligned, binary, \setup, \compute, SCALAR, 1, \clamped
.endm

.macro simple name, op, x=X, y=Y, clamped=0
    .macro compute_\name
        one_instruction \op, \x, \y
    .endm
    forms \name, nothing, compute_\name, \clamped
.endm

simple add_f32,       vadd.40
simple add_clamp_f32, vadd.40, clamped=1
simple subtract_f32,  vsub.40
simple rsubtract_f32, vsub.40, Y, X
simple multiply_f32,  vfmul.40
simple maximum_f32,   vmax.40
simple minimum_f32,   vmin.40
simple add_i32,       vadd.32
simple subtract_i32,  vsub.32
simple rsubtract_i32, vsub.32, Y, X
simple multiply_i32,  vmul.32
simple maximum_i32,   vmax.32
simple minimum_i32,   vmin.32
simple and_i32,       vand
simple multiply_high_i32,          vmulh.32
simple shift_left_i32,             vshl.32
simple shift_right_arithmetic_i32, vshr.32

forms divide_f32,     for_division, divide
forms rdivide_f32,    for_division, rdivide
forms leaky_relu_f32, with_zero,    leak
forms wrap_i32,       with_zero,    wrap
