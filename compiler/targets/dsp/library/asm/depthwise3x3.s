# Depthwise convolution with a window of 3 x 3, at any stride and dilation.
#
# The nine weights stay in registers, so a result costs its nine loads and its store: ten cycles.
# Four results are under way at once: one is loaded, one multiplied, one summed, and one clamped
# and stored. The pipeline runs on from row to row. It fills and drains under empty masks, so the
# loop has no prologue or epilogue.
#
#   depthwise3x3_f32          lanes are channels
#   depthwise3x3_planar_f32   lanes are pixels, and one weight serves them all

.include "common.inc"

record                      # a walk: panels, each with its own weights, and their results
field A_AT
field B_AT
field BIAS_AT
field OUT_AT
field WIDTH
field PANELS
field B_ACROSS              # from tap to tap in a row of the window,
field B_DOWN                # and from the last of a row to the first of the next
field A_ACROSS
field A_DOWN
field RESULTS               # of a panel
field ROW                   # the results of a row
field A_STEP                # from the last tap of one result to the first of the next,
field A_WRAP                # and the same at the end of a row
field OUT_STEP
field OUT_WRAP
field LOW
field HIGH
field PANEL, 4              # what a, b, the bias and out gain
field NEXT

.stack 32

.set pa, r6
.set pout, r7
.set across, r8
.set down, r9
.set left, r10              # results to load
.set column, r11            # results to the end of the row
.set row, r12
.set a_step, r13
.set a_wrap, r14
.set out_step, r15
.set out_wrap, r16
.set onward, r17
.set width, r18
.set MOVE, 19               # r19..r22: how out moves after each result under way; 0 for none
.set temporary, r23
.set pb, r24
.set pbias, r25
.set panel_a, r26
.set panel_out, r27
.set panels, r28

.set WEIGHT, 0
.set TERM, 9
.set PART, 18               # v18..v21: four chains, so that no multiply waits for another
.set DONE, 22               # v22..v25: their ends. v23 also holds the result on its way out
.set first_half, v26
.set second_half, v27
.set sum, v28
.set bias, v29
.set low, v30
.set high, v31

.macro load_weight planar, target, pointer, step
    .if \planar
        vloadr.32 \target, [\pointer] += \step
    .else
        vloadum.32 \target, [\pointer] += \step, m0
    .endif
.endm

.macro tap number, step
    vloadum.32 v(TERM + \number), [pa] += \step, m0
.endm

.macro weigh number, result, before
    vfmac.40 \result, \before, v(TERM + \number), v(WEIGHT + \number)
.endm

.macro depthwise name, planar, p1, p2, p3, p4
    routine \name
    .rept 5, saved
        store.32 r(24 + saved), [sp - 4 - 4 * saved]
    .endr
.L\name.walk:
    { load.32 panel_a, [params + A_AT]; load.32 pb, [params + B_AT] }
    { load.32 pbias, [params + BIAS_AT]; load.32 panel_out, [params + OUT_AT] }
    { load.32 panels, [params + PANELS]; load.32 row, [params + ROW] }
    { load.32 a_step, [params + A_STEP]; load.32 a_wrap, [params + A_WRAP] }
    { load.32 out_step, [params + OUT_STEP]; load.32 out_wrap, [params + OUT_WRAP]
      add panel_a, a, panel_a; add pb, b, pb }
    { vloadr.32 low, [params + LOW]; vloadr.32 high, [params + HIGH]
      add pbias, c, pbias; add panel_out, out, panel_out }
.L\name.panel:
    { load.32 width, [params + WIDTH]; load.32 left, [params + RESULTS]; mov pa, panel_a }
    { load.32 r(MOVE), [params + B_ACROSS]; load.32 r(MOVE + 1), [params + B_DOWN]
      mov pout, panel_out; mov column, row }
    { load.32 across, [params + A_ACROSS]; load.32 down, [params + A_DOWN]; mov onward, pb }
    { mfirst m0, width; add temporary, left, 3 }
    { loop0 .L\name.result, temporary; load_weight \planar, bias, pbias, 0 }
    .rept 9, number
        load_weight \planar, v(WEIGHT + number), onward, r(MOVE + (number % 3 == 2))
    .endr
    { mov r(MOVE), 0; mov r(MOVE + 1), 0 }
    mov r(MOVE + 2), 0
.L\name.result:
    { tap 0, across; weigh 0, v(PART), bias; vadd.40 first_half, v(DONE + 1), v(DONE + 2)
      sub column, column, 1; mov r(MOVE + 3), r(MOVE + 2) }
    { tap 1, across; vfmul.40 v(PART + 1), v(TERM + 1), v(WEIGHT + 1); vmax.40 sum, sum, low
      mov r(MOVE + 2), r(MOVE + 1); sel temporary, r(MOVE + 3), width, 0 }
    { tap 2, down; vfmul.40 v(PART + 2), v(TERM + 2), v(WEIGHT + 2)
      vadd.40 second_half, v(DONE + 3), v(DONE)
      mov r(MOVE + 1), r(MOVE); sel r(MOVE), column, out_step, out_wrap }
    { tap 3, across; vfmul.40 v(PART + 3), v(TERM + 3), v(WEIGHT + 3); mfirst m1, temporary
      sel onward, column, a_step, a_wrap; cmp.lt temporary, 1, left }
    { tap 4, across; weigh 4, v(PART), v(PART); vmin.40 v(DONE + 1), sum, high
      sel temporary, temporary, width, 0; sub left, left, 1 }
    { tap 5, down; weigh 5, v(PART + 1), v(PART + 1); mfirst m2, temporary
      sel column, column, column, row }
    { tap 6, across; weigh 6, v(DONE + 2), v(PART + 2); vadd.40 sum, first_half, second_half }
    { tap 7, across; weigh 7, v(DONE + 3), v(PART + 3) }
    { tap 8, onward; weigh 8, v(DONE), v(PART); mmov m0, m2 }
    { vstoreum.32 v(DONE + 1), [pout] += r(MOVE + 3), m1; vmov v(DONE + 1), v(PART + 1); endloop0 }

    { load.32 pa, [params + PANEL]; load.32 pout, [params + PANEL + 4] }
    { load.32 across, [params + PANEL + 8]; load.32 down, [params + PANEL + 12] }
    load.32 temporary, [params + NEXT]
    { add panel_a, panel_a, pa; add pb, pb, pout }
    { add pbias, pbias, across; add panel_out, panel_out, down }
    { sub panels, panels, 1; bne panels, 1, .L\name.panel }
    { load.32 r24, [sp - 4]; load.32 r25, [sp - 8]
      add params, params, temporary; bne temporary, 0, .L\name.walk }
    { load.32 r26, [sp - 12]; load.32 r27, [sp - 16] }
    { load.32 r28, [sp - 20]; ret }
.endm

instance depthwise3x3_f32,        depthwise, 0
instance depthwise3x3_planar_f32, depthwise, 1
