# A vector times a matrix, for each of a few rows of a:
#
#   out[n] = clamp(c[n] + sum over k of a[k] * b[k, n])
#
# The rows of b start at vector boundaries, and are padded to whole vectors. Nothing is reused, so
# each cycle loads a vector of b and multiplies another. A pass takes up to seven panels of columns
# side by side. With fewer than four, k is dealt out among enough accumulators to cover the
# multiplier's latency.
#
#   gemv_f32
#   gemv_f16       b is packed as [k/2][n][2], and DEPTH counts pairs; the result is fp16
#   gemv_f16_f32   the same, with an fp32 result
#   gemv_s8_i32    b is packed as [k/4][n][4], and DEPTH counts fours; there is no clamp

.include "common.inc"

record
field LAST_PANELS           # of the last pass,
field PASSES                # and the passes of four panels before it
field LAST_WIDTH            # of the last panel, in bytes of b
field DEPTH
field PITCH                 # of b
field RESUME                # whether to start from the partial sums in `out`, and not from c
field CLAMPED
field LOW
field HIGH
field ROWS
field A_ROW
field OUT_ROW

.set passes, r6
.set depth, r7
.set pitch, r8
.set clamped, r9
.set rows, r10
.set panel, r11
.set pbias, r12
.set pout, r13
.set pa, r14
.set stride, r15
.set steps, r16
.set rest, r17
.set entry, r18
.set B, 19                  # r19..r22, one for each way
.set width, r23

.set SUM, 0
.set ODD, 7
.set WEIGHT, 14
.set TERM, 21
.set low, v28
.set high, v29
.set zero, v30

.set FP32, 0
.set FP16, 1
.set BYTES, 2

.macro multiply j
    .if KIND == FP16
        vfmacw.20 v(SUM + \j), v(ODD + \j), v(SUM + \j), v(ODD + \j), v(TERM + \j), v(WEIGHT + \j)
    .elif KIND == BYTES
        vfmac.10 v(SUM + \j), v(SUM + \j), v(TERM + \j), v(WEIGHT + \j)
    .else
        vfmac.40 v(SUM + \j), v(SUM + \j), v(TERM + \j), v(WEIGHT + \j)
    .endif
.endm

.macro join to, from
    .if KIND == BYTES
        vadd.32 v(\to), v(\to), v(\from)
    .else
        vadd.40 v(\to), v(\to), v(\from)
    .endif
.endm

# Accumulator j serves panel j % PANELS, and every WAYS-th k from j / PANELS on.
.macro fetch j
    vloadr.32 v(TERM + \j), [pa + 4 * (\j / PANELS)] += 4 * WAYS * (\j == CHAINS - 1)
    .if \j % PANELS == PANELS - 1
        vload.32 v(WEIGHT + \j), [r(B + \j / PANELS) + VB * (PANELS - 1)] += stride
    .else
        vload.32 v(WEIGHT + \j), [r(B + \j / PANELS) + VB * (\j % PANELS)]
    .endif
.endm

# The sums of a pass. The last panel of the last pass has the masks m0, and m1 for its result.
.macro sums label, panels, is_last
    .set PANELS, \panels
    .set LOG_WAYS, (PANELS < 4) + (PANELS == 1)
    .set WAYS, 1 << LOG_WAYS
    .set CHAINS, PANELS * WAYS
    .rept max(PANELS, 2 + WAYS / 2, CHAINS - PANELS), t
        {
        .if t == PANELS - 1 && \is_last; vloadum.32 v(SUM + t), [pbias], m0
        .elif t < PANELS;                vloadu.32 v(SUM + t), [pbias] += VB
        .endif
        .if PANELS + t < CHAINS; vmov v(SUM + PANELS + t), zero; .endif
        .if t == 0;   shru steps, depth, LOG_WAYS; mov r(B), panel
        .elif t == 1; shl stride, pitch, LOG_WAYS; mov pa, a
        .elif t == 2 && WAYS > 1; add r(B + 1), panel, pitch; and rest, depth, WAYS - 1
        .endif
        }
    .endr
    .if WAYS == 4
        add r(B + 2), r(B + 1), pitch
        add r(B + 3), r(B + 2), pitch
    .endif
    .rept CHAINS * (KIND == FP16), j; vmov v(ODD + j), zero; .endr
    .if WAYS > 1; beq steps, 0, \label.rest; .endif

    .rept CHAINS, j
        {
        fetch j
        .if j == 0;            sub steps, steps, 1
        .elif j == 1;          loop0 \label.loop, steps
        .elif j == CHAINS - 1; beq steps, 0, \label.drain
        .endif
        }
    .endr
\label.loop:
    .rept CHAINS, j
        { multiply j; fetch j; .if j == CHAINS - 1; endloop0; .endif }
    .endr
\label.drain:
    .rept CHAINS, j; multiply j; .endr
\label.rest:
    .if WAYS > 1; { loop0 \label.one, rest; bne rest, 0, \label.one }; .endif
\label.summed:
    .rept CHAINS * (KIND == FP16), j; join SUM + j, ODD + j; .endr
    .if WAYS == 4
        join SUM, SUM + 2
        join SUM + 1, SUM + 3
    .endif
    .rept PANELS * (WAYS > 1), j; join SUM + j, SUM + PANELS + j; .endr
    .if KIND != BYTES; bne clamped, 0, \label.clamp; .endif
\label.store:
    .rept PANELS * NARROW, j; vnarrow.20.o v(SUM + j), v(SUM + j); .endr
    .rept PANELS, j
        vstoreum.32 v(SUM + j), [pout] += VB >> NARROW, m(2 - (\is_last && j == PANELS - 1))
    .endr
.endm

# What a pass branches to: the clamp, and the last k, which do not go round all the ways.
.macro detours label
    .if KIND != BYTES
\label.clamp:
        .rept PANELS, j; vmax.40 v(SUM + j), v(SUM + j), low; .endr
        .rept PANELS, j; vmin.40 v(SUM + j), v(SUM + j), high; .endr
        jump \label.store
    .endif
    .if WAYS > 1
\label.one:
        .rept PANELS, j
            { vloadr.32 v(TERM + j), [pa]; vload.32 v(WEIGHT + j), [r(B) + VB * j] }
        .endr
        { add pa, pa, 4; add r(B), r(B), pitch }
        .rept PANELS, j
            { multiply j; .if j == PANELS - 1; endloop0; .endif }
        .endr
        jump \label.summed
    .endif
.endm

.macro gemv name, kind, narrow, p2, p3, p4
    .set KIND, \kind
    .set NARROW, \narrow
    routine \name
    { load.32 rest, [params + RESUME]; load.32 width, [params + LAST_WIDTH]
      vsplat.32 zero, 0x80000000 * (KIND != BYTES); mov panel, b; mov pout, out }
    { load.32 entry, [params + LAST_PANELS]; load.32 passes, [params + PASSES]
      mfirst m2, VB >> NARROW }
    { load.32 depth, [params + DEPTH]; load.32 pitch, [params + PITCH] }
    { load.32 rows, [params + ROWS]; load.32 clamped, [params + CLAMPED] }
    { vloadr.32 low, [params + LOW]; vloadr.32 high, [params + HIGH]
      sel pbias, rest, out, c; mfirst m0, width; shr width, width, NARROW }
.L\name.row:
    { add entry, entry, .L\name.table - 1; mfirst m1, width; bne passes, 0, .L\name.whole }
    jump entry
.L\name.table:
    .rept 7, less; jump .L\name.\(less + 1); .endr

.L\name.whole:
    sums .L\name.whole, 4, 0
    { sub passes, passes, 1; bne passes, 1, .L\name.further }
    { add panel, panel, 4 * VB; jump entry }
.L\name.further:
    { add panel, panel, 4 * VB; jump .L\name.whole }
    detours .L\name.whole

    .irp panels, 1, 2, 3, 4, 5, 6, 7
.L\name.\panels:
        sums .L\name.\panels, \panels, 1
        { sub rows, rows, 1; bne rows, 1, .L\name.next }
        ret
        detours .L\name.\panels
    .endr

.L\name.next:
    { load.32 pa, [params + A_ROW]; load.32 pout, [params + OUT_ROW] }
    { load.32 entry, [params + LAST_PANELS]; load.32 passes, [params + PASSES] }
    { load.32 rest, [params + RESUME]; mov panel, b }
    { add a, a, pa; add out, out, pout }
    { sel pbias, rest, out, c; mov pout, out }
    jump .L\name.row
.endm

instance gemv_f32,     gemv, FP32,  0
instance gemv_f16,     gemv, FP16,  1
instance gemv_f16_f32, gemv, FP16,  0
instance gemv_s8_i32,  gemv, BYTES, 0
