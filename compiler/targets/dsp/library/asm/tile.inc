# The frame of the register-blocked routines: products, convolutions and pooling.
#
# A tile is up to eight rows of one vector, held in accumulators while they take in their terms.
# A step takes in one term for each row and loads the operands of the next, so no load is waited
# for. The terms come in segments of equal length, such as the rows of a convolution's window.
# A table gives the jump from each segment to the next, and its last entry leads to the next
# tile, so the pointers are never worked out afresh.
#
# A routine supplies three macros:
#   fetch rows, t, a_step, b_step   the loads of bundle t of a step
#   combine row                     the arithmetic of a row
#   start rows, resumed             the loads of the bias
# and perhaps its own `finish`, with the constants and masks for that. It sets these:
#   LAG      the bundle of a step in which row 0 is combined
#   SPARE    whether bundles 2 and 3 of a step have a memory slot to spare
#   FACTORS  whether a step loads one vector for all rows, into `loaded`, to be used as `factor`
#   RESUMES  whether `start` may branch to `resumed`, to continue from partial sums
#   ALU_BOUND  whether `combine` takes the ALU slot, which the clamp must then wait for
#   SHARED   whether all rows start from `bias`, and not from what `start` loads
#   HALVES   whether a row has a second accumulator, for the odd fp16 terms
#   PAIRS    whether neighbouring lanes hold the even and the odd terms of one result
#   INTEGER  whether the sums are integers, and `ones` holds 1
#   NARROW   whether the result is stored as fp16

.include "common.inc"

record                      # a walk: tiles of one size, in three nested loops
field HEIGHT
field A_AT
field A_ROW
field B_AT
field BIAS_AT
field OUT_AT
field WIDTH                 # of the lanes in use; the bias's is 0 if there is none
field BIAS_WIDTH
field OUT_WIDTH
field OUT_ROW
field A_STEP
field B_STEP
field RUN                   # the terms of a segment, less one; at least 1
field SEGMENTS
field LOW
field HIGH
field BOUNDED               # whether HIGH is finite
field RESUME                # whether to start from the partial sums in `out`
field TILES
field BIAS_NEXT
field OUT_NEXT
field MIDDLE, 5             # a count, then what a, b, the bias and out gain besides
field OUTER, 5
field NEXT                  # the offset of the next walk, or 0
field JUMPS, 0              # for each segment: a, b

.stack 32

.set ROW, 6                 # r6..r13 point into the rows of a
.set pb, r14
.set pbias, r15
.set pout, r16
.set a_step, r17
.set b_step, r18
.set a_jump, r19
.set b_jump, r20
.set jumps, r21
.set run, r22
.set tiles, r23
.set segments, r24
.set out_row, r25
.set resume, r26
.set bounded, r27
.set middle, r28
.set outer, r29
.set entry, lr

.set SUM, 0                 # v0..v7
.set TERM, 8                # v8..v15
.set ODD, 16                # v16..v23
.set zero, v24
.set factor, v25
.set next_factor, v26
.set bias, v27
.set low, v28
.set high, v29
.set LANES_OF, 16           # with PAIRS, v16..v18: the even lanes, the odd, and the way back

.set lanes, m0
.set bias_lanes, m1
.set out_lanes, m2

.set FIRST, 0               # the roles of a step
.set INNER, 1
.set JUMP, 2

# The loads of a product. An unaligned load takes both memory slots, so row 0 comes late.
.macro fetch_rows rows, t, a_step, b_step
    .if \t == 0
        vloadum.32 loaded, [pb] += \b_step, lanes
    .elif \t == 1
        vloadr.\(32 << PAIRS) v(TERM), [r(ROW)] += \a_step
    .endif
    .if \t > 0 && \t < \rows
        vloadr.\(32 << PAIRS) v(TERM + \t), [r(ROW + \t)] += \a_step
    .endif
.endm

# Two accumulators get their first value in a bundle, one in each vector slot.
.macro clear rows, t
    .set HALF, (\rows + 1) / 2
    .set PAIR, \t - 3 - HALVES
    .if HALVES && \t < HALF
        vmov v(ODD + \t), zero
        .if HALF + \t < \rows
            vadd.40 v(ODD + HALF + \t), zero, zero
        .endif
    .elif SHARED && FRESH && PAIR >= 0 && PAIR < HALF
        vmov v(SUM + PAIR), bias
        .if HALF + PAIR < \rows
            .if INTEGER; vmul.32 v(SUM + HALF + PAIR), bias, ones
            .else;       vadd.40 v(SUM + HALF + PAIR), bias, zero
            .endif
        .endif
    .endif
.endm

.macro step label, rows, fetch, combine, role
    .set ROLE, \role
    .set LENGTH, max(\rows + LAG, 4 * SPARE)
    .if \role == FIRST
        .set LENGTH, max(LENGTH, 3 + HALVES + (\rows + 1) / 2)
    .endif
    .set LAST, LENGTH - 1 + (!SPARE && \role != INNER)
    .rept LAST + 1, t
        {
        .if \role == JUMP
            \fetch \rows, t, a_jump, b_jump
        .else
            \fetch \rows, t, a_step, b_step
        .endif

        .if \role == FIRST
            clear \rows, t
        .elif t >= LAG && t - LAG < \rows
            \combine (t - LAG)
        .endif

        .if SPARE && \role != JUMP && t == 2
            load.32 b_jump, [jumps + 4]
        .elif SPARE && \role != JUMP && t == 3
            load.32 a_jump, [jumps]
        .elif t == LENGTH
            load.32 a_jump, [jumps]; load.32 b_jump, [jumps + 4]
        .endif

        .if \role == FIRST && t == 0
            sub a_jump, run, 1; add jumps, params, JUMPS
        .elif \role == FIRST && t == 1
            loop0 \label.inner, a_jump; loop1 \label.inner, segments
        .elif \role == JUMP && t == 0
            loop0 \label.inner, run; add jumps, jumps, 8
        .endif

        .if t == LAST
            .if \role == FIRST
                beq run, 1, \label.jump
            .else
                endloop\(\role == JUMP)
                .if FACTORS
                    vmov factor, next_factor
                .endif
            .endif
        .endif
        }
    .endr
.endm

.macro add_pairs rows, t
    .set PAIR, \t / 2 - 2
    .if PAIR >= 0 && PAIR < \rows
        vperm.32 v(TERM + PAIR - \t % 2 * (TERM - SUM)), v(SUM + PAIR), v(LANES_OF + \t % 2)
    .endif
    .if PAIR >= 2 && PAIR - 2 < \rows && \t % 2 == 0
        vadd.40 v(SUM + PAIR - 2), v(SUM + PAIR - 2), v(TERM + PAIR - 2)
    .endif
.endm

# The last terms, the clamp and the stores, each stage following the one before row by row.
.macro clamp_and_store label, rows, combine, both_bounds
    .set RAISE, max(4 + 4 * HALVES, \rows * ALU_BOUND)
    .if PAIRS
        .set RAISE, max(4 + 2 * \rows, 11 + \rows)
    .endif
    .set LOWER, RAISE + \rows * \both_bounds
    .set ROUND, LOWER + \rows * NARROW
    .set STORE, ROUND + 1 + 3 * NARROW
    .rept STORE + \rows - \both_bounds, bundle
        .set t, bundle + \both_bounds
        {
        .if t == 0
            load.32 a_jump, [params + BIAS_NEXT]; load.32 b_jump, [params + OUT_NEXT]
            sub tiles, tiles, 1; bne bounded, 0, \label.bounded
        .elif t == 4
            add pbias, pbias, a_jump; add jumps, pout, b_jump
        .endif
        .if t < \rows
            \combine t
        .endif
        .if HALVES && t >= 4 && t - 4 < \rows
            vadd.40 v(SUM + t - 4), v(SUM + t - 4), v(ODD + t - 4)
        .endif
        .if PAIRS
            add_pairs \rows, t
        .endif
        .if t >= RAISE && t - RAISE < \rows
            vmax.40 v(SUM + t - RAISE), v(SUM + t - RAISE), low
        .elif \both_bounds && t >= LOWER && t - LOWER < \rows
            vmin.40 v(SUM + t - LOWER), v(SUM + t - LOWER), high
        .elif NARROW && t >= ROUND && t - ROUND < \rows
            vnarrow.20.o v(SUM + t - ROUND), v(SUM + t - ROUND)
        .endif
        .if t == STORE + \rows - 1
            vstoreum.32 v(SUM + t - STORE), [pout], out_lanes
            mov pout, jumps; bne tiles, 0, \label
        .elif t >= STORE
            vstoreum.32 v(SUM + t - STORE), [pout] += out_row, out_lanes
        .endif
        }
    .endr
.endm

.macro minus_zero
    vsplat.32 zero, -0.0
.endm

.macro tiles_of name, label, rows, fetch, combine, start, finish
\label:
    .set FRESH, 1
    .set loaded, factor
    \start \rows, \label.resume
    step \label, \rows, \fetch, \combine, FIRST
    .set loaded, next_factor
\label.inner:
    step \label, \rows, \fetch, \combine, INNER
\label.jump:
    step \label, \rows, \fetch, \combine, JUMP
    \finish \label, \rows, \combine, 0
    jump .L\name.middle

\label.bounded:
    \finish \label, \rows, \combine, 1
    jump .L\name.middle

\label.resume:
    .if RESUMES
        .set FRESH, 0
        .set loaded, factor
        mov jumps, pout
        .rept \rows, row
            vloadum.32 v(SUM + row), [jumps] += out_row, out_lanes
        .endr
        .rept \rows * PAIRS, row
            vperm2.32 v(SUM + row), v(SUM + row), zero, v(LANES_OF + 2)
        .endr
        step \label, \rows, \fetch, \combine, FIRST
        jump \label.inner
    .endif
.endm

.macro tiled name, fetch, combine, start, finish=clamp_and_store, setup=minus_zero, masks=nothing
    routine \name
    # With PAIRS, the parameters start with the three tables, of a byte a lane.
    .if PAIRS
        mfirst lanes, LANES
        .rept 3, j; vloadum.32 v(LANES_OF + j), [params] += LANES, lanes; .endr
        .rept 3, j; vwiden.u8 v(LANES_OF + j), v(LANES_OF + j); .endr
    .endif
    # The registers are saved under the stack pointer, as nothing is called from here.
    { store.32 lr, [sp - 28]; load.32 entry, [params + HEIGHT] }
    { store.32 r24, [sp - 4]; load.32 r6, [params + A_AT] }
    { store.32 r25, [sp - 8]; load.32 jumps, [params + A_ROW] }
    { store.32 r26, [sp - 12]; load.32 pb, [params + B_AT] }
    { store.32 r27, [sp - 16]; load.32 pbias, [params + BIAS_AT] }
    { store.32 r28, [sp - 20]; load.32 pout, [params + OUT_AT] }
    store.32 r29, [sp - 24]
    \setup
.L\name.walk:
    { load.32 a_jump, [params + WIDTH]; load.32 b_jump, [params + BIAS_WIDTH]
      add r6, a, r6; add entry, entry, .L\name.heights - 1 }
    { load.32 tiles, [params + OUT_WIDTH]; load.32 out_row, [params + OUT_ROW]
      add r7, r6, jumps; add jumps, jumps, jumps }
    { load.32 a_step, [params + A_STEP]; load.32 b_step, [params + B_STEP]
      add r8, r6, jumps; add r9, r7, jumps }
    { load.32 run, [params + RUN]; load.32 segments, [params + SEGMENTS]
      add r10, r8, jumps; add r11, r9, jumps }
    { load.32 bounded, [params + BOUNDED]; load.32 resume, [params + RESUME]
      add r12, r10, jumps; add r13, r11, jumps; mfirst lanes, a_jump }
    { vloadr.32 low, [params + LOW]; vloadr.32 high, [params + HIGH]
      add pb, b, pb; add pbias, c, pbias; mfirst bias_lanes, b_jump }
    \masks
    { load.32 middle, [params + MIDDLE]; load.32 outer, [params + OUTER]
      add pout, out, pout; mfirst out_lanes, tiles; jump entry }

.L\name.heights:
    .irp rows, 1, 2, 3, 4, 5, 6, 7, 8
        .if !defined(PICKED) || defined(pick.\name.\rows)
            { load.32 tiles, [params + TILES]; mov entry, .L\name.\rows; jump .L\name.\rows }
        .else
            nop
        .endif
    .endr
    .irp rows, 1, 2, 3, 4, 5, 6, 7, 8
        .if !defined(PICKED) || defined(pick.\name.\rows)
            tiles_of \name, .L\name.\rows, \rows, \fetch, \combine, \start, \finish
        .endif
    .endr

.L\name.middle:
    { load.32 a_jump, [params + MIDDLE + 4]; load.32 b_jump, [params + MIDDLE + 8]
      sub middle, middle, 1; beq middle, 1, .L\name.outer }
    { load.32 jumps, [params + MIDDLE + 12]; load.32 tiles, [params + MIDDLE + 16] }
.L\name.move:
    .rept 4, pair
        { add r(ROW + 2 * pair), r(ROW + 2 * pair), a_jump
          add r(ROW + 2 * pair + 1), r(ROW + 2 * pair + 1), a_jump }
    .endr
    { add pbias, pbias, jumps; add pout, pout, tiles; load.32 tiles, [params + TILES] }
    { add pb, pb, b_jump; jump entry }

.L\name.again:
    { load.32 a_jump, [params + OUTER + 4]; load.32 b_jump, [params + OUTER + 8] }
    { load.32 jumps, [params + OUTER + 12]; load.32 tiles, [params + OUTER + 16] }
    { load.32 middle, [params + MIDDLE]; jump .L\name.move }

.L\name.outer:
    { load.32 tiles, [params + NEXT]; sub outer, outer, 1; bne outer, 1, .L\name.again }
    { load.32 lr, [sp - 28]; load.32 r24, [sp - 4] }
    { load.32 r25, [sp - 8]; load.32 r26, [sp - 12] }
    { load.32 r27, [sp - 16]; load.32 r28, [sp - 20] }
    { load.32 r29, [sp - 24]; add params, params, tiles; bne tiles, 0, .L\name.next }
    ret

.L\name.next:
    { load.32 entry, [params + HEIGHT]; load.32 r6, [params + A_AT] }
    { load.32 jumps, [params + A_ROW]; load.32 pb, [params + B_AT] }
    { load.32 pbias, [params + BIAS_AT]; load.32 pout, [params + OUT_AT]; jump .L\name.walk }
.endm
