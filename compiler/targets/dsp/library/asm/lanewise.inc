# The frame of the elementwise routines.
#
# An item is one vector, or the part of one that a narrow row fills. Items go four at a time,
# which covers every latency. While a group is computed, the next is loaded; the last group has a
# mask for each item, so nothing past the end is touched.
#
# A routine supplies two macros:
#   setup     loads its constants
#   compute   turns v(X + j) and v(Y + j) into v(Z + j), with `refill j` beside or after the last
#             instruction that reads item j
# and gives these to `operands`:
#   A_KIND, B_KIND   NONE, VECTOR, or SCALAR for one word that fills the item
#   ALIGNED          whether every item starts at a vector boundary
#   CLAMPED          whether the result is held between LOW and HIGH
#   RESIZE           log2 of the size of a result over that of an operand

.include "common.inc"

record                      # a walk: two nested loops
field WIDTH                 # of an item of a whole group
field GROUPS                # the whole groups
field TAIL, 4               # the widths of the items of the last group
field A_STEP
field B_STEP
field OUT_STEP
field SWEEPS
field A_GAIN                # what the pointers gain between sweeps,
field B_GAIN
field OUT_GAIN
field NEXT                  # the offset of the next walk, or 0,
field A_MOVE                # and what the pointers gain on the way to it
field B_MOVE
field OUT_MOVE
field LOW
field HIGH

.set NONE, 0
.set VECTOR, 1
.set SCALAR, 2

.set width, r6
.set groups, r7
.set TAILS, 8               # r8..r11
.set a_step, r12
.set b_step, r13
.set out_step, r14
.set sweeps, r15
.set a_gain, r16
.set b_gain, r17
.set out_gain, r18
.set next, r19
.set rounds, r20
.set resized, r21

.set X, 0
.set Y, 4
.set Z, 8
.set T, 12                  # v12..v15 are temporaries, and v16..v29 are for constants
.set low, v30
.set high, v31

.set WHOLE, 0               # which items are loaded or stored
.set LAST, 1
.set NO_MORE, 2

.macro load_item kind, target, pointer, step, mask
    .if \kind == SCALAR
        vloadr.32 \target, [\pointer] += \step
    .elif \kind == VECTOR && ALIGNED
        vloadm.32 \target, [\pointer] += \step, \mask
    .elif \kind == VECTOR
        vloadum.32 \target, [\pointer] += \step, \mask
    .endif
.endm

# The loads of item j of the next group that can share a bundle with the last use of this one.
.macro refill j
    .if COMING != NO_MORE
        load_item A_KIND, v(X + \j), a, a_step, m(COMING * (1 + \j))
        .if ALIGNED
            load_item B_KIND, v(Y + \j), b, b_step, m(COMING * (1 + \j))
        .endif
    .endif
.endm

.macro store_item j, mask
    .if ALIGNED
        vstorem.32 v(Z + \j), [out] += out_step, \mask
    .else
        vstoreum.32 v(Z + \j), [out] += out_step, \mask
    .endif
.endm

# Computes and stores the group `these`, and loads the group `coming`.
.macro group compute, these, coming
    .set COMING, \coming
    .set LATE_B, COMING != NO_MORE && !ALIGNED && B_KIND != NONE
    \compute
    .rept 4 * (LATE_B || CLAMPED), j
        {
        .if LATE_B
            load_item B_KIND, v(Y + j), b, b_step, m(COMING * (1 + j))
        .endif
        .if CLAMPED
            vmax.40 v(Z + j), v(Z + j), low
        .endif
        }
    .endr
    .if CLAMPED
        vmin.40 v(Z), v(Z), high
    .endif
    .rept 4 * (RESIZE && \these == LAST), j
        resize r(TAILS + j), m(1 + j)
    .endr
    .rept 4, j
        {
        .if \these == LAST
            store_item j, m(1 + j)
        .else
            store_item j, m(5 * (RESIZE != 0))
        .endif
        .if CLAMPED && j < 3
            vmin.40 v(Z + j + 1), v(Z + j + 1), high
        .endif
        .if COMING == WHOLE && j == 3
            endloop0
        .endif
        }
    .endr
.endm

.macro resize bytes, mask
    .if RESIZE > 0
        shl resized, \bytes, RESIZE
    .else
        shr resized, \bytes, -RESIZE
    .endif
    mfirst \mask, resized
.endm

.macro load_group which
    .rept 4 * (A_KIND != NONE), j
        .set COMING, \which
        { refill j }
    .endr
    .rept 4 * (!ALIGNED && B_KIND != NONE), j
        load_item B_KIND, v(Y + j), b, b_step, m(\which * (1 + j))
    .endr
.endm

.macro lanewise name, setup, compute
    routine \name
.L\name.walk:
    { load.32 r(TAILS), [params + TAIL]; load.32 r(TAILS + 1), [params + TAIL + 4] }
    { load.32 r(TAILS + 2), [params + TAIL + 8]; load.32 r(TAILS + 3), [params + TAIL + 12] }
    { load.32 groups, [params + GROUPS]; load.32 a_step, [params + A_STEP] }
    { load.32 width, [params + WIDTH]; load.32 b_step, [params + B_STEP] }
    { load.32 out_step, [params + OUT_STEP]; load.32 sweeps, [params + SWEEPS]
      mfirst m1, r(TAILS) }
    { load.32 a_gain, [params + A_GAIN]; load.32 b_gain, [params + B_GAIN]
      mfirst m2, r(TAILS + 1) }
    { load.32 out_gain, [params + OUT_GAIN]; load.32 next, [params + NEXT]
      mfirst m3, r(TAILS + 2) }
    { vloadr.32 low, [params + LOW]; vloadr.32 high, [params + HIGH]
      mfirst m4, r(TAILS + 3); sub rounds, groups, 1 }
    \setup
.L\name.sweep:
    { mfirst m0, width; loop0 .L\name.loop, rounds; bne groups, 0, .L\name.long }
    load_group LAST
.L\name.last:
    group \compute, LAST, NO_MORE
    .rept 4 * (RESIZE != 0), j
        mfirst m(1 + j), r(TAILS + j)
    .endr
    { sub sweeps, sweeps, 1; bne sweeps, 1, .L\name.again }
    { add params, params, next; bne next, 0, .L\name.next }
    ret

.L\name.again:
    { add a, a, a_gain; add b, b, b_gain }
    { add out, out, out_gain; beq groups, 0, .L\name.sweep }
    loop0 .L\name.loop, rounds
.L\name.long:
    .if RESIZE
        resize width, m5
    .endif
    load_group WHOLE
    beq rounds, 0, .L\name.last_whole
.L\name.loop:
    group \compute, WHOLE, WHOLE
.L\name.last_whole:
    group \compute, WHOLE, LAST
    jump .L\name.last

.L\name.next:
    sub next, params, next
    { load.32 a_gain, [next + A_MOVE]; load.32 b_gain, [next + B_MOVE] }
    load.32 out_gain, [next + OUT_MOVE]
    { add a, a, a_gain; add b, b, b_gain }
    { add out, out, out_gain; jump .L\name.walk }
.endm

.macro operands a_kind, b_kind=NONE, aligned=0, clamped=0, resize=0
    .set A_KIND, \a_kind
    .set B_KIND, \b_kind
    .set ALIGNED, \aligned
    .set CLAMPED, \clamped
    .set RESIZE, \resize
.endm
