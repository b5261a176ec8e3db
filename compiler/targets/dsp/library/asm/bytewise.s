# Elementwise routines for TFLite's quantised operators, with LiteRT's rounding.
#
#   add_s8                    out = clamp((a * FIRST + b * SECOND + OFFSET) >> SHIFT)
#   narrow_s8                 out = clamp(a / 2^b + ZERO_POINT), rounded; a and b are i32
#   multiply_truncating_i32   out = a * b / 2^31, rounded toward zero
#   table_s8                  out = the byte at a's place, modulo 256, in a table

.include "lanewise.inc"

.set FIRST, HIGH + 4
.set SECOND, HIGH + 8
.set OFFSET, HIGH + 12
.set SHIFT, HIGH + 16
.set ZERO_POINT, HIGH + 4
.set AWAY, HIGH + 8         # 1 if ties go away from zero, 0 if up
.set TABLE, HIGH + 4

.set first, v16
.set second, v17
.set offset, v18
.set shift, v19
.set one, v20

.macro clamp_bytes
    each2 vmax.32, v(Z + j), v(Z + j), low
    each2 vmin.32, v(Z + j), v(Z + j), high
.endm

.macro for_add
    { vloadr.32 first, [params + FIRST]; vloadr.32 second, [params + SECOND] }
    { vloadr.32 offset, [params + OFFSET]; vloadr.32 shift, [params + SHIFT] }
.endm

.macro add_bytes
    each1 vwiden.s8, v(Z + j), v(X + j)
    .rept 4, j
        { vwiden.s8 v(T + j), v(Y + j); vmul.32 v(Z + j), v(Z + j), first; refill j }
    .endr
    .rept 4, j
        { vadd.32 v(Z + j), v(Z + j), offset; vmul.32 v(T + j), v(T + j), second }
    .endr
    each2 vadd.32, v(Z + j), v(Z + j), v(T + j)
    each2 vshr.32, v(Z + j), v(Z + j), shift
    .if BOUNDED; clamp_bytes; .endif
    each1 vnarrow.s8, v(Z + j), v(Z + j)
.endm

.macro for_narrow
    { vloadr.32 offset, [params + ZERO_POINT]; vloadr.32 one, [params + AWAY]; vsplat.32 shift, 31 }
.endm

.macro narrow_bytes
    .rept 4, j
        vshr.u32 v(T), v(X + j), shift
        vmin.32 v(T + 1), v(Y + j), one
        vand v(T), v(T), v(T + 1)
        vsub.32 v(T), v(X + j), v(T)
        { vshrr.32 v(Z + j), v(T), v(Y + j); refill j }
    .endr
    each2 vadd.32, v(Z + j), v(Z + j), offset
    clamp_bytes
    each1 vnarrow.s8, v(Z + j), v(Z + j)
.endm

.macro for_truncating
    vsplat.32 shift, 31
    vsplat.32 second, 30
    vsplat.32 one, 1
.endm

# The high half of |a| * b is rounded up by bit 30 of the product.
.macro truncating
    each2 vshr.32, v(T + j), v(X + j), shift
    each2 vxor, v(X + j), v(X + j), v(T + j)
    each2 vsub.32, v(X + j), v(X + j), v(T + j)
    each2 vmul.32, v(21 + j), v(X + j), v(Y + j)
    .rept 4, j
        { vmulh.32 v(Z + j), v(X + j), v(Y + j); vshr.32 v(21 + j), v(21 + j), second; refill j }
    .endr
    each2 vand, v(21 + j), v(21 + j), one
    each2 vsub.32, v(Z + j), v(Z + j), v(21 + j)
    each2 vxor, v(Z + j), v(Z + j), v(T + j)
    each2 vsub.32, v(Z + j), v(Z + j), v(T + j)
.endm

# The table fills v16 on. Where it is longer than a vector, an index's top bits choose among them.
.set PIECES, max(1, 256 / VB)

.macro for_table
    mfirst m6, 256
    .rept PIECES, piece; vloadum.32 v(16 + piece), [params + TABLE + piece * VB], m6; .endr
    .if PIECES > 1; vsplat.32 v28, 0x80808080; vsplat.32 v29, 0x40404040; .endif
.endm

.macro choose into, index, bit, if_set, if_clear
    vand low, \index, \bit
    vtomask m6, low
    vsel \into, m6, \if_set, \if_clear
.endm

.macro look_up
    .rept 4, j
        .if PIECES == 1
            { vperm.8 v(Z + j), v16, v(X + j); refill j }
        .else
            .rept PIECES, piece; vperm.8 v(T + piece), v(16 + piece), v(X + j); .endr
            .if PIECES == 4
                choose v(T), v(X + j), v29, v(T + 1), v(T)
                choose v(T + 1), v(X + j), v29, v(T + 3), v(T + 2)
            .endif
            choose v(Z + j), v(X + j), v28, v(T + 1), v(T)
            .if COMING != NO_MORE; { refill j }; .endif
        .endif
    .endr
.endm

.macro bytewise name, setup, compute, b_kind, resize, bounded
    .set BOUNDED, \bounded
    operands VECTOR, \b_kind, resize=\resize
    lanewise \name, \setup, \compute
.endm

instance add_s8,                         bytewise, for_add,        add_bytes,    VECTOR
instance add_s8.clamped,                 bytewise, for_add,        add_bytes,    VECTOR, 0, 1
instance narrow_s8,                      bytewise, for_narrow,     narrow_bytes, VECTOR, -2
instance narrow_s8.scalar,               bytewise, for_narrow,     narrow_bytes, SCALAR, -2
instance multiply_truncating_i32,        bytewise, for_truncating, truncating,   VECTOR
instance multiply_truncating_i32.scalar, bytewise, for_truncating, truncating,   SCALAR
instance table_s8,                       bytewise, for_table,      look_up,      NONE
