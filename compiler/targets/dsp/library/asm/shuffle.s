# Moves of 32-bit elements that change their lanes.

.include "common.inc"

# shuffle_32: strided copies, reversals, and gathers at constant places.
#
# An item is a window of up to two vectors of a, permuted into one vector of out. Two go
# together, which leaves only the memory slots to set the pace: three cycles an item.

record                      # a walk: two nested loops with one pattern
field PATTERN               # the offset of an i16 for each lane: its place in the window, or -1
field WINDOW                # in bytes
field A_AT
field OUT_AT
field ITEMS
field A_STEP
field OUT_STEP
field SWEEPS
field A_GAIN
field OUT_GAIN
field NEXT

.set pattern, r6
.set window, r7
.set pa, r8
.set pout, r9
.set items, r10
.set a_step, r11
.set out_step, r12
.set sweeps, r13
.set a_gain, r14
.set out_gain, r15
.set next, r16
.set odd, r17
.set rounds, r18

.macro load_window low
    vloadum.32 v(\low + 1), [pa + VB], m1
    vloadum.32 v(\low), [pa] += a_step, m0
.endm

.macro permute_and_reload low
    { vperm2.32 v(\low + 2), v(\low), v(\low + 1), v3; vloadum.32 v(\low + 1), [pa + VB], m1 }
    vloadum.32 v(\low), [pa] += a_step, m0
.endm

.macro shuffle name, p0, p1, p2, p3, p4
    routine \name
    mfirst m3, 2 * LANES
    vsplat.32 v4, 0
.Lwalk:
    { load.32 pattern, [params + PATTERN]; load.32 window, [params + WINDOW] }
    { load.32 pa, [params + A_AT]; load.32 pout, [params + OUT_AT] }
    { load.32 items, [params + ITEMS]; load.32 a_step, [params + A_STEP] }
    { load.32 out_step, [params + OUT_STEP]; load.32 sweeps, [params + SWEEPS] }
    { load.32 a_gain, [params + A_GAIN]; load.32 out_gain, [params + OUT_GAIN]
      add pattern, params, pattern; mfirst m0, window; sub window, window, VB }
    { vloadum.32 v3, [pattern], m3; add pa, a, pa; add pout, out, pout; mfirst m1, window }
    { load.32 next, [params + NEXT]; and odd, items, 1; shr items, items, 1 }
    { vwiden.s16 v3, v3; sub rounds, items, 1 }
    vcmp.le.32 m2, v4, v3
.Lsweep:
    beq odd, 0, .Lpairs
    load_window 0
    vperm2.32 v2, v0, v1, v3
    { vstoreum.32 v2, [pout] += out_step, m2; beq items, 0, .Lswept }
.Lpairs:
    load_window 0
    load_window 5
    { loop0 .Lpair, rounds; beq rounds, 0, .Llast }
.Lpair:
    permute_and_reload 0
    permute_and_reload 5
    vstoreum.32 v2, [pout] += out_step, m2
    { vstoreum.32 v7, [pout] += out_step, m2; endloop0 }
.Llast:
    vperm2.32 v2, v0, v1, v3
    vperm2.32 v7, v5, v6, v3
    vstoreum.32 v2, [pout] += out_step, m2
    vstoreum.32 v7, [pout] += out_step, m2
.Lswept:
    { add pa, pa, a_gain; add pout, pout, out_gain }
    { sub sweeps, sweeps, 1; bne sweeps, 1, .Lsweep }
    { add params, params, next; bne next, 0, .Lwalk }
    ret
.endm

instance shuffle_32, shuffle

# transpose_32: sixteen rows at a time, each of up to a vector of squares of 16 x 16.
#
# Interleaving row j with row j + 8, within each square, turns the eight bits of an element's
# place by one. Four rounds of that swap its row and column.

record                      # a walk: three nested loops
field ZIPS                  # the offset of a byte for each lane, for the low halves and the high
field SQUARES
field A_AT
field OUT_AT
field A_ROW
field OUT_ROW
field BLOCKS, 3             # a count, then what a and out gain
field MIDDLE, 3
field OUTER, 3
field NEXT

.set squares, r7
.set a_row, r11
.set out_row, r12
.set blocks, r13
.set middle, r17
.set outer, r18
.set from, r19
.set to, r20
.set edge, r21
.set zip_low, v30
.set zip_high, v31
.set SQUARE, 64             # bytes

# Each pair's low half goes to the spare register, and one of the pair becomes the spare.
.macro round
    .rept 8, j
        .set upper, row\(j)
        .set lower, row\(j + 8)
        vperm2.32 spare, upper, lower, zip_low
        vperm2.32 lower, upper, lower, zip_high
        .set zipped\(2 * j), spare
        .set zipped\(2 * j + 1), lower
        .set spare, upper
    .endr
    .rept 16, j; .set row\(j), zipped\(j); .endr
.endm

.macro transpose name, p0, p1, p2, p3, p4
    routine \name
    mfirst m3, LANES
.Lshape:
    { load.32 pattern, [params + ZIPS]; load.32 squares, [params + SQUARES] }
    { load.32 pa, [params + A_AT]; load.32 pout, [params + OUT_AT] }
    { load.32 a_row, [params + A_ROW]; load.32 out_row, [params + OUT_ROW] }
    { load.32 middle, [params + MIDDLE]; load.32 outer, [params + OUTER] }
    { load.32 next, [params + NEXT]; add pattern, params, pattern; shl edge, squares, 6 }
    { vloadum.32 zip_low, [pattern], m3; add pa, a, pa; add pout, out, pout; mfirst m0, edge }
    vloadum.32 zip_high, [pattern + LANES], m3
    vwiden.u8 zip_low, zip_low
    vwiden.u8 zip_high, zip_high
.Lblocks:
    { load.32 blocks, [params + BLOCKS]; load.32 a_gain, [params + BLOCKS + 4] }
    { load.32 out_gain, [params + BLOCKS + 8]; mov from, pa }
    loop1 .Lblock, blocks
.Lblock:
    .set spare, v16
    .rept 16, j; .set row\(j), v(j); .endr
    .rept 16, j
        {
        vloadum.32 v(j), [from] += a_row, m0
        .if j == 0;   mfirst m1, SQUARE; loop0 .Lsquare, squares; mov to, pout
        .elif j == 4; mmov m2, m1; mov edge, 2 * SQUARE
        .endif
        }
    .endr
    .rept 4; round; .endr
.Lsquare:
    # Square q lies in lanes 16q on, so its address is that much short of its place.
    .rept 16, j
        {
        vstoreum.32 row\(j), [to] += out_row, m2
        .if j == 0;    mfirst m4, edge; add edge, edge, SQUARE
        .elif j == 15; mxor m2, m4, m1
        .endif
        }
    .endr
    { mmov m1, m4; sub to, to, SQUARE; endloop0 }
    add pa, pa, a_gain
    { mov from, pa; add pout, pout, out_gain; endloop1 }

    { load.32 a_gain, [params + MIDDLE + 4]; load.32 out_gain, [params + MIDDLE + 8]
      sub middle, middle, 1; bne middle, 1, .Lmove }
    { load.32 a_gain, [params + OUTER + 4]; load.32 out_gain, [params + OUTER + 8] }
    { load.32 middle, [params + MIDDLE]; sub outer, outer, 1; bne outer, 1, .Lmove }
    { add params, params, next; bne next, 0, .Lshape }
    ret
.Lmove:
    { add pa, pa, a_gain; add pout, pout, out_gain }
    jump .Lblocks
.endm

instance transpose_32, transpose
