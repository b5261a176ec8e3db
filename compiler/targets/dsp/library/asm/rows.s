# Routines that reduce along rows, four rows at a time. A last group of fewer repeats its last row.
#
#   dot_f32          out[row] = clamp(c[row] + sum over k of a[row, k] * b[k]): the product for
#                    matrices too narrow to fill the lanes
#   row_sum_f32      out[row] = LOW * sum of a[row]: a sum or a mean
#   row_max_f32, row_min_f32
#   softmax_f32
#   layer_norm_f32   (a - mean) / sqrt(variance + LOW) * b + c
#
# A pass starts with the ragged part of the rows, HEAD bytes, so its loop needs no masks.

.include "common.inc"
.include "exp.inc"

record                      # a walk: sweeps over the same number of rows
field HEAD
field REST                  # the whole vectors after the head
field ROWS
field A_ROW
field OUT_ROW               # 4, for the routines that give one number a row
field LOW
field HIGH
field SWEEPS
field A_GAIN                # what the pointers gain between sweeps
field B_GAIN
field C_GAIN
field OUT_GAIN

.set head, r6
.set rest, r7
.set rows, r8               # that are left
.set a_row, r9
.set out_row, r10
.set sweeps, r11
.set width, r12
.set pb, r13
.set pc, r14
.set P, 16                  # r16..r19 read the rows
.set Q, 20                  # r20..r23 write them

.set X, 0
.set SUM, 4
.set T, 8
.set U, 12
.set MORE, 27               # v27..v30
.set factor, v31
.set low, v16               # these two are not for softmax
.set high, v17
.set head_lanes, m0

.macro point first, base, pitch
    { mov r(\first), \base; cmp.lt r(\first + 1), 1, rows }
    { cmp.lt r(\first + 2), 2, rows; cmp.lt r(\first + 3), 3, rows }
    { sel r(\first + 1), r(\first + 1), \pitch, 0; sel r(\first + 2), r(\first + 2), \pitch, 0 }
    { add r(\first + 1), \base, r(\first + 1); sel r(\first + 3), r(\first + 3), \pitch, 0 }
    add r(\first + 2), r(\first + 1), r(\first + 2)
    add r(\first + 3), r(\first + 2), r(\first + 3)
.endm

# Folds the rows into v(SUM + j), lane by lane. Lanes past a short head count as `neutral`.
.macro fold op, neutral=0
    .rept 4, j
        {
        vloadum.32 v(SUM + j), [r(P + j)] += head, head_lanes
        .if j == 0; vsplat.32 v(T), \neutral; sub width, rest, 1; .endif
        }
    .endr
    .rept 4 * (\neutral != 0), j
        vsel v(SUM + j), head_lanes, v(SUM + j), v(T)
    .endr
    { loop0 .Lfold\@, width; beq rest, 0, .Lfolded\@ }
    each1 vloadu.32, v(X + j), [r(P + j)] += VB
    beq width, 0, .Ldrain\@
.Lfold\@:
    .rept 4, j
        {
        \op v(SUM + j), v(SUM + j), v(X + j); vloadu.32 v(X + j), [r(P + j)] += VB
        .if j == 3; endloop0; .endif
        }
    .endr
.Ldrain\@:
    each2 \op, v(SUM + j), v(SUM + j), v(X + j)
.Lfolded\@:
.endm

# Puts the four results side by side in v(SUM). m4 covers the rows that there are.
.macro collect across
    each1 \across, v(SUM + j), v(SUM + j)
    { min r(P), rows, 4; mfirst m1, 4 }
    { shl r(P), r(P), 2; mfirst m2, 8 }
    mfirst m3, 12
    mfirst m4, r(P)
.endm

.macro merge
    .rept 3, j
        vsel v(SUM), m(1 + j), v(SUM), v(SUM + 1 + j)
    .endr
.endm

.macro dot
    { vloadum.32 factor, [b], head_lanes; add pb, b, head; loop0 .Ldot, rest }
    .rept 4, j; vloadum.32 v(X + j), [r(P + j)] += head, head_lanes; .endr
    .rept 4, j; vxor v(SUM + j), low, low; .endr
    beq rest, 0, .Ldotted
.Ldot:
    vloadu.32 v(T), [pb] += VB
    .rept 4, j
        {
        vfmac.40 v(SUM + j), v(SUM + j), v(X + j), factor; vloadu.32 v(X + j), [r(P + j)] += VB
        .if j == 3; vmov factor, v(T); endloop0; .endif
        }
    .endr
.Ldotted:
    each3 vfmac.40, v(SUM + j), v(SUM + j), v(X + j), factor
    collect vsum.40
    vloadum.32 v(T), [c] += 16, m4
    merge
    vadd.40 v(SUM), v(SUM), v(T)
    vmax.40 v(SUM), v(SUM), low
    vmin.40 v(SUM), v(SUM), high
    vstoreum.32 v(SUM), [out], m4
.endm

.macro row_sum
    fold vadd.40
    collect vsum.40
    merge
    vfmul.40 v(SUM), v(SUM), low
    vstoreum.32 v(SUM), [out], m4
.endm

.macro row_extreme op, across, neutral
    fold \op, \neutral
    collect \across
    merge
    vstoreum.32 v(SUM), [out], m4
.endm

.macro row_max
    row_extreme vmax.40, vmaxall.40, 0xff800000
.endm

.macro row_min
    row_extreme vmin.40, vminall.40, 0x7f800000
.endm

# The later passes of softmax and layer norm treat the head as any other vector: m1 and `width`
# cover the one in hand. A pass opens with `vectors` and closes with `next_vector`.
.macro vectors label
    { mmov m1, head_lanes; add width, rest, 1 }
    { loop0 \label, width; mov width, head }
\label:
.endm

.macro next_vector
    mfirst m1, VB; mov width, VB; endloop0
.endm

.macro store_rows from
    .rept 4, j
        {
        vstoreum.32 v(\from + j), [r(Q + j)] += width, m1
        .if j == 3; next_vector; .endif
        }
    .endr
.endm

.macro softmax
    fold vmax.40, 0xff800000
    each1 vmaxall.40, v(MORE + j), v(SUM + j)
    point P, a, a_row
    point Q, out, out_row
    .rept 4, j; vxor v(SUM + j), floor, floor; .endr
    vsplat.32 factor, 0
    vectors .Lpowers
    each2 vloadum.32, v(X + j), [r(P + j)] += width, m1
    each2 vsub.40, v(X + j), v(X + j), v(MORE + j)
    each2 vmax.40, v(X + j), v(X + j), floor
    exp_factors X, T, U
    each2 vfmul.40, v(T + j), v(T + j), v(U + j)
    each3 vsel, v(T + j), m1, v(T + j), factor
    .rept 4, j
        {
        vadd.40 v(SUM + j), v(SUM + j), v(T + j); vstoreum.32 v(T + j), [r(Q + j)] += width, m1
        .if j == 3; next_vector; .endif
        }
    .endr
    each1 vsum.40, v(SUM + j), v(SUM + j)
    vsplat.32 factor, 1.0
    point Q, out, out_row
    each1 vrecip.40, v(T + j), v(SUM + j)
    each3 vfmsb.40, v(SUM + j), factor, v(SUM + j), v(T + j)
    each3 vfmac.40, v(SUM + j), v(T + j), v(T + j), v(SUM + j)
    vectors .Lscale
    each2 vloadum.32, v(X + j), [r(Q + j)], m1
    each2 vfmul.40, v(X + j), v(X + j), v(SUM + j)
    store_rows X
.endm

# HIGH is one over the length of a row.
.macro layer_norm
    fold vadd.40
    each1 vsum.40, v(SUM + j), v(SUM + j)
    point P, a, a_row
    each2 vfmul.40, v(MORE + j), v(SUM + j), high
    .rept 4, j; vxor v(SUM + j), low, low; .endr
    vsplat.32 factor, 0
    vectors .Lsquares
    each2 vloadum.32, v(X + j), [r(P + j)] += width, m1
    each2 vsub.40, v(X + j), v(X + j), v(MORE + j)
    vsel v(X), m1, v(X), factor
    .rept 4, j
        {
        vfmac.40 v(SUM + j), v(SUM + j), v(X + j), v(X + j)
        .if j < 3; vsel v(X + j + 1), m1, v(X + j + 1), factor
        .else;     next_vector
        .endif
        }
    .endr
    each1 vsum.40, v(SUM + j), v(SUM + j)
    point P, a, a_row
    each3 vfmac.40, v(SUM + j), low, v(SUM + j), high
    each1 vrsqrt.40, v(T + j), v(SUM + j)
    point Q, out, out_row
    .rept 4, j
        {
        vfmul.40 v(SUM + j), v(SUM + j), v(T + j)
        .if j < 2; vsplat.32 v(U + j), f32(1.0) - (j << 23); .endif
        }
    .endr
    each3 vfmsb.40, v(SUM + j), v(U), v(SUM + j), v(T + j)
    each2 vfmul.40, v(X + j), v(T + j), v(U + 1)
    # An infinite variance makes the correction NaN. Its estimate is 0, and so is the factor.
    each3 vfmac.40, v(SUM + j), v(T + j), v(X + j), v(SUM + j)
    .rept 4, j
        {
        vcmp.eq.40 m(2 + j), v(SUM + j), v(SUM + j)
        .if j == 0; mov pb, b; mov pc, c; .endif
        }
    .endr
    .rept 4, j; vsel v(SUM + j), m(2 + j), v(SUM + j), v(T + j); .endr
    vectors .Lnormalise
    each2 vloadum.32, v(X + j), [r(P + j)] += width, m1
    .rept 4, j
        {
        vsub.40 v(X + j), v(X + j), v(MORE + j)
        .if j == 0;   vloadum.32 v(T), [pb] += width, m1
        .elif j == 1; vloadum.32 v(U), [pc] += width, m1
        .endif
        }
    .endr
    each2 vfmul.40, v(X + j), v(X + j), v(SUM + j)
    each3 vfmac.40, v(X + j), v(U), v(X + j), v(T)
    store_rows X
.endm

.macro by_rows name, body, uses_exp, p2, p3, p4
    routine \name
    { load.32 head, [params + HEAD]; load.32 rows, [params + ROWS] }
    { load.32 a_row, [params + A_ROW]; load.32 rest, [params + REST] }
    { load.32 out_row, [params + OUT_ROW]; load.32 sweeps, [params + SWEEPS] }
    .if \uses_exp
        exp_constants
    .else
        { vloadr.32 low, [params + LOW]; vloadr.32 high, [params + HIGH] }
    .endif
    mfirst head_lanes, head
.L\name.group:
    point P, a, a_row
    \body
    { shl r(P), a_row, 2; shl r(Q), out_row, 2 }
    { add a, a, r(P); add out, out, r(Q) }
    { sub rows, rows, 4; bgt rows, 4, .L\name.group }
    { sub sweeps, sweeps, 1; bne sweeps, 1, .L\name.again }
    ret
.L\name.again:
    { load.32 r(P), [params + A_GAIN]; load.32 r(P + 1), [params + B_GAIN] }
    { load.32 r(P + 2), [params + C_GAIN]; load.32 r(P + 3), [params + OUT_GAIN] }
    load.32 rows, [params + ROWS]
    { add a, a, r(P); add b, b, r(P + 1) }
    { add c, c, r(P + 2); add out, out, r(P + 3) }
    jump .L\name.group
.endm

instance dot_f32,        by_rows, dot
instance row_sum_f32,    by_rows, row_sum
instance row_max_f32,    by_rows, row_max
instance row_min_f32,    by_rows, row_min
instance softmax_f32,    by_rows, softmax, 1
instance layer_norm_f32, by_rows, layer_norm
