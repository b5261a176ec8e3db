# A vector times a matrix, for each of a few rows of a:
#
#   out[n] = clamp(c[n] + sum over k of a[k] * b[k, n])
#
# The rows of b start at vector boundaries, and are padded to whole vectors. Nothing is reused, so
# each cycle loads a vector of b and multiplies another. Four accumulators cover the multiplier's
# latency: four panels of columns side by side, or two or one with k dealt out among them.
#
#   gemv_f32
#   gemv_f16       b is packed as [k/2][n][2], and DEPTH counts pairs; the result is fp16
#   gemv_f16_f32   the same, with an fp32 result

.include "common.inc"

record
field COLUMNS               # in bytes of b
field DEPTH
field PITCH                 # of b
field RESUME                # whether to start from the partial sums in `out`, and not from c
field LOW
field HIGH
field ROWS
field A_ROW
field OUT_ROW

.set left, r6               # bytes of columns
.set depth, r7
.set pitch, r8
.set resume, r9
.set rows, r10
.set panel, r11
.set pbias, r12
.set pout, r13
.set pa, r14
.set stride, r15
.set steps, r16
.set rest, r17
.set width, r18
.set B, 19                  # r19..r22, one for each accumulator

.set SUM, 0
.set ODD, 4
.set WEIGHT, 8
.set TERM, 12
.set BIAS, 16
.set low, v20
.set high, v21

.macro multiply j
    .if HALVES
        vfmacw.20 v(SUM + \j), v(ODD + \j), v(SUM + \j), v(ODD + \j), v(TERM + \j), v(WEIGHT + \j)
    .else
        vfmac.40 v(SUM + \j), v(SUM + \j), v(TERM + \j), v(WEIGHT + \j)
    .endif
.endm

# Accumulator j serves panel j % PANELS, and every WAYS-th k from j / PANELS on.
.macro fetch j
    vloadr.32 v(TERM + \j), [pa + 4 * (\j / PANELS)] += 4 * WAYS * (\j == 3)
    vload.32 v(WEIGHT + \j), [r(B + \j)] += stride
.endm

.macro each_panel op, x, y, z
    .rept PANELS, j
        \op \x, \y, \z
    .endr
.endm

.macro columns label, panels, shift
    .set PANELS, \panels
    .set WAYS, 4 / \panels
    { shru steps, depth, \shift; and rest, depth, WAYS - 1; vxor v(SUM), low, low }
    { shl stride, pitch, \shift; mov r(B), panel; vxor v(SUM + 1), low, low }
    .if \panels == 4
        { add r(B + 1), panel, VB; add r(B + 2), panel, 2 * VB; vxor v(SUM + 2), low, low }
        { add r(B + 3), panel, 3 * VB; mov pa, a; vxor v(SUM + 3), low, low }
    .elif \panels == 2
        { add r(B + 1), panel, VB; add r(B + 2), panel, pitch; vxor v(SUM + 2), low, low }
        { add r(B + 3), r(B + 2), VB; mov pa, a; vxor v(SUM + 3), low, low }
    .else
        { add r(B + 1), panel, pitch; mov pa, a; vxor v(SUM + 2), low, low }
        { add r(B + 2), r(B + 1), pitch; vxor v(SUM + 3), low, low }
        add r(B + 3), r(B + 2), pitch
    .endif
    .rept 4 * HALVES, j
        vxor v(ODD + j), low, low
    .endr
    { sub width, left, (PANELS - 1) * VB; beq steps, 0, \label.rest }

    { fetch 0; sub steps, steps, 1 }
    { fetch 1; loop0 \label.loop, steps }
    fetch 2
    { fetch 3; beq steps, 0, \label.drain }
\label.loop:
    { multiply 0; fetch 0 }
    { multiply 1; fetch 1 }
    { multiply 2; fetch 2 }
    { multiply 3; fetch 3; endloop0 }
\label.drain:
    multiply 0
    multiply 1
    multiply 2
    multiply 3

\label.rest:
    .if WAYS > 1
        { mfirst m0, width; loop0 \label.one, rest; bne rest, 0, \label.one }
    .else
        mfirst m0, width
    .endif
\label.sum:
    .rept PANELS - 1, j
        vloadu.32 v(BIAS + j), [pbias] += VB
    .endr
    { vloadum.32 v(BIAS + PANELS - 1), [pbias] += VB, m0; shr width, width, NARROW }
    .rept 4 * HALVES, j
        vadd.40 v(SUM + j), v(SUM + j), v(ODD + j)
    .endr
    .if WAYS > 1
        { vadd.40 v(SUM), v(SUM), v(SUM + 2); vadd.40 v(SUM + 1), v(SUM + 1), v(SUM + 3) }
    .endif
    .if WAYS > 2
        vadd.40 v(SUM), v(SUM), v(SUM + 1)
    .endif
    each_panel vadd.40, v(SUM + j), v(SUM + j), v(BIAS + j)
    { mfirst m0, width; add panel, panel, PANELS * VB; sub left, left, PANELS * VB }
    each_panel vmax.40, v(SUM + j), v(SUM + j), low
    .if NARROW
        each_panel vmin.40, v(SUM + j), v(SUM + j), high
        .rept PANELS, j
            vnarrow.20.o v(SUM + j), v(SUM + j)
        .endr
    .else
        vmin.40 v(SUM), v(SUM), high
    .endif
    .rept PANELS - 1, j
        {
        vstoreum.32 v(SUM + j), [pout] += VB >> NARROW, m1
        .if !NARROW
            vmin.40 v(SUM + j + 1), v(SUM + j + 1), high
        .endif
        }
    .endr
    { vstoreum.32 v(SUM + PANELS - 1), [pout] += VB >> NARROW, m0; bgt left, 0, NEXT_COLUMNS }
    { sub rows, rows, 1; bne rows, 1, NEXT_ROW }
    ret

    # The last k, which do not go round all the accumulators.
    .if WAYS > 1
\label.one:
        { vloadr.32 v(TERM), [pa] += 4; vload.32 v(WEIGHT), [r(B)] += pitch }
        .if PANELS == 2
            { vloadr.32 v(TERM + 1), [pa - 4]; vload.32 v(WEIGHT + 1), [r(B + 1)] }
            multiply 0
            multiply 1
        .else
            { multiply 0; endloop0 }
        .endif
        jump \label.sum
    .endif
.endm

.macro gemv name, halves, narrow, p2, p3, p4
    .set HALVES, \halves
    .set NARROW, \narrow
    .set NEXT_COLUMNS, .L\name.columns
    .set NEXT_ROW, .L\name.next
    routine \name
    { load.32 left, [params + COLUMNS]; load.32 resume, [params + RESUME]; mfirst m1, VB >> NARROW }
    { load.32 depth, [params + DEPTH]; load.32 pitch, [params + PITCH] }
    { vloadr.32 low, [params + LOW]; vloadr.32 high, [params + HIGH] }
    load.32 rows, [params + ROWS]
.L\name.row:
    { mov panel, b; mov pout, out }
    sel pbias, resume, out, c
.L\name.columns:
    ble left, 3 * VB, .L\name.few
    columns .L\name.4, 4, 0
.L\name.few:
    bgt left, VB, .L\name.two
    columns .L\name.1, 1, 2
.L\name.two:
    columns .L\name.2, 2, 1

.L\name.next:
    { load.32 pa, [params + A_ROW]; load.32 pout, [params + OUT_ROW] }
    load.32 left, [params + COLUMNS]
    { add a, a, pa; add out, out, pout }
    jump .L\name.row
.endm

instance gemv_f32,     gemv, 0, 0
instance gemv_f16,     gemv, 1, 1
instance gemv_f16_f32, gemv, 1, 0
