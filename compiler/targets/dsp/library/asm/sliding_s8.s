# depthwise_s8 for a window of three rows that moves down a row at a time, with b and c as there.
#
# Each row of a is loaded and permuted once, and is the last term of one result, the second of the
# next and the first of the one after. A turn takes five cycles, and a row passes through five turns.

.include "common.inc"

record
field WIDTH
field RESULTS               # of a column
field A_ROW
field B_ROW
field OUT_ROW
field COLUMNS
field COLUMN, 4             # what a, b, c and out gain
field SWEEPS
field SWEEP, 4              # and what they gain besides, after the last column

.set width, r6
.set steady, r7
.set a_row, r8
.set b_row, r9
.set out_row, r10
.set columns, r11
.set GAIN, 12               # r12..r15
.set sweeps, r16
.set pa, r17
.set pb, r18
.set pout, r19

.set WEIGHT, 0
.set bias, v3
.set multiplier, v4
.set shift, v5
.set zero_point, v6
.set taps, v7
.set loaded, v8
.set term, v9
.set first, v10
.set second, v11
.set third, v12
.set scaled, v13
.set whole, v14
.set result, v15

.set LATE, 4                # the turns from a result's last load to its store

.macro turn label, loads, stores
\label:
    { vfmac.10 third, second, term, v(WEIGHT + 2); vnarrow.s8 result, whole }
    vfmac.10 second, first, term, v(WEIGHT + 1)
    {
    vfmac.10 first, bias, term, v(WEIGHT); vperm.8 term, loaded, taps
    .if \loads; vloadu.32 loaded, [pa] += a_row; .endif
    }
    vshrr.32 whole, scaled, shift
    {
    vmulh.32 scaled, third, multiplier; vadd.32 whole, whole, zero_point; endloop0
    .if \stores; vstoreum.32 result, [pout] += out_row, m0; .endif
    }
.endm

.macro load_gains at
    { load.32 r(GAIN), [params + \at]; load.32 r(GAIN + 1), [params + \at + 4] }
    { load.32 r(GAIN + 2), [params + \at + 8]; load.32 r(GAIN + 3), [params + \at + 12] }
.endm

.macro sliding name, p0, p1, p2, p3, p4
    routine \name
    { load.32 width, [params + WIDTH]; load.32 steady, [params + RESULTS] }
    { load.32 a_row, [params + A_ROW]; load.32 b_row, [params + B_ROW] }
    { load.32 out_row, [params + OUT_ROW]; load.32 sweeps, [params + SWEEPS] }
    { mfirst m0, width; shl width, width, 2; sub steady, steady, LATE }
    mfirst m1, width
.Lsweep:
    load.32 columns, [params + COLUMNS]
    load_gains COLUMN
    loop1 .Lcolumn, columns
.Lcolumn:
    { vload.32 taps, [c + 4 * VB]; vload.32 bias, [c]; mov pa, a; mov pb, b }
    { vloadu.32 loaded, [pa] += a_row; mov pout, out }
    .rept 3, row; vloadum.32 v(WEIGHT + row), [pb] += b_row, m1; .endr
    { vload.32 multiplier, [c + VB]; vload.32 shift, [c + 2 * VB] }
    { vload.32 zero_point, [c + 3 * VB]; loop0 .Lfill, LATE + 1 }
    turn .Lfill, 1, 0
    loop0 .Lsteady, steady
    turn .Lsteady, 1, 1
    loop0 .Ldrain, LATE
    turn .Ldrain, 0, 1
    { add a, a, r(GAIN); add b, b, r(GAIN + 1) }
    { add c, c, r(GAIN + 2); add out, out, r(GAIN + 3); endloop1 }
    { sub sweeps, sweeps, 1; bne sweeps, 1, .Lagain }
    ret
.Lagain:
    load_gains SWEEP
    { add a, a, r(GAIN); add b, b, r(GAIN + 1) }
    { add c, c, r(GAIN + 2); add out, out, r(GAIN + 3) }
    jump .Lsweep
.endm

instance depthwise_sliding_s8, sliding
