# TFLite's softmax of bytes, a row at a time, in LiteRT's fixed point. b holds 256 words: the
# exponential of each distance below a row's largest byte, with 31 bits of fraction.

.include "common.inc"

record
field LENGTH
field ROWS
field A_ROW
field OUT_ROW

.set length, r6
.set rows, r7
.set a_row, r8
.set out_row, r9
.set vectors, r10
.set left, r11
.set pa, r12
.set pout, r13
.set width, r14
.set total, r15
.set zeros, r16
.set estimate, r17
.set error, r18

.set PIECES, 256 / LANES
.set x, v0
.set power, v1
.set largest, v2
.set sum, v3
.set one, v4
.set number, v5
.set inverse, v6
.set shift, v7
.set lowest, v8
.set piece, v9
.set bound, v10
.set lanes, v11
.set TABLE, 16

# Opens a loop over the vectors of a row. m0 covers the bytes in hand, and m1 their lanes.
.macro for_vectors label
    { loop0 \label, vectors; mov left, length }
    mov pa, a
\label:
    { min width, left, LANES; sub left, left, LANES }
    { mfirst m0, width; shl width, width, 2 }
    mfirst m1, width
    vloadum.32 x, [pa] += LANES, m0
    vwiden.s8 x, x
.endm

.macro look_up
    vsub.32 x, largest, x
    vperm.32 power, v(TABLE), x
    vmov bound, lanes
    .rept PIECES - 1, before
        vperm.32 piece, v(TABLE + 1 + before), x
        vcmp.le.32 m2, bound, x
        vadd.32 bound, bound, lanes
        vsel power, m2, piece, power
    .endr
.endm

.macro softmax name, p0, p1, p2, p3, p4
    routine \name
    { load.32 length, [params + LENGTH]; load.32 rows, [params + ROWS]; vsplat.32 one, 1 }
    { load.32 a_row, [params + A_ROW]; load.32 out_row, [params + OUT_ROW]; vsplat.32 lowest, -128 }
    .rept PIECES, each; vloadu.32 v(TABLE + each), [b + each * VB]; .endr
    { add vectors, length, LANES - 1; vsplat.32 lanes, LANES }
    { shr vectors, vectors, LOG_VB - 2; vsplat.32 number, 12 }
.Lrow:
    vmov largest, lowest
    for_vectors .Llargest
    vsel x, m1, x, lowest
    { vmax.32 largest, largest, x; endloop0 }
    vmaxall.32 largest, largest

    vxor sum, one, one
    for_vectors .Lsum
    look_up
    vshrr.32 power, power, number
    vadd.32 power, power, sum
    { vsel sum, m1, power, sum; endloop0 }
    vsum.32 sum, sum
    vextract.32 total, sum, 0

    # The reciprocal of the sum, brought between 1/2 and 1, by three Newton steps.
    clz zeros, total
    { shl total, total, zeros; sub zeros, 34, zeros }
    { shru total, total, 1; vsplat.32 shift, zeros }
    mulhr estimate, total, -1010580540
    add estimate, estimate, 1515870810
    .rept 3
        mulhr error, total, estimate
        sub error, 1 << 29, error
        mulhr error, estimate, error
        shl error, error, 2
        add estimate, estimate, error
    .endr
    { cmp.lt error, estimate, 1 << 30; shl estimate, estimate, 1 }
    { sel estimate, error, estimate, 0x7fffffff; mov pout, out }
    vsplat.32 inverse, estimate

    for_vectors .Lshares
    look_up
    vmulh.32 power, power, inverse
    vshr.32 power, power, shift
    vshrr.32 power, power, one
    vadd.32 power, power, lowest
    vnarrow.s8 power, power
    { vstoreum.32 power, [pout] += LANES, m0; endloop0 }
    { add a, a, a_row; add out, out, out_row }
    { sub rows, rows, 1; bne rows, 1, .Lrow }
    ret
.endm

instance softmax_s8, softmax
