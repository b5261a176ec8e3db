# Double buffering for any routine: it is called once a tile, on copies in the workspace.
#
#   stream(params, a, b, c, workspace, out, routine)
#
# While one tile is computed, the next one's inputs arrive and the last one's result leaves. An
# operand that is in SRAM is passed where it lies, and one whose tile has not changed stays put.
#
# The tiles are the points of up to six nested loops. Tiles differ only by being the first, the
# last or neither in each loop, so a few `kind` records describe them all.

.include "common.inc"

record                      # the header
field INNERMOST             # offset of the innermost level; the outer ones lie before it
field FIRST_KIND
field START, 20             # a level of count 0, which starts the first tile and ends the last

record                      # a level
field COUNT
field LEAVE_FIRST           # what the kind's offset gains on leaving the first tile,
field ENTER_LAST            # on reaching the last,
field WRAP                  # and on going back to the first
field FLIP, 8               # offset = (offset ^ flip) + delta, for four homes and four slots;
field DELTA, 8              # a slot that flips is also transferred
.set LEVEL_BYTES, FIELD
.set SLOTS, 16

record                      # a kind
field CORE                  # offset of the routine's own parameters
field TRANSFERS, 4 * 7      # for each operand: run; twice count, step in the slot, step at home

record                      # the frame
field OFFSETS, 8
field BASES, 8
field ADDRESSES, 8
field COUNTERS, 8
field SAVED, 7
field ROUTINE
field RESULT
.set FRAME, (FIELD + VB - 1) / VB * VB
.stack FRAME

.set header, r24
.set kind, r25              # of the tile that is being fetched
.set ticket, r26            # of the latest transfer
.set old_kind, r27          # of the tile that is being computed
.set old_home, r28
.set level, r29             # the loop that has just stepped
.set arrived, r6
.set counter, r7
.set flips, r20             # r20..r22

# Loads an operand's transfer from a kind into r10..r16.
.macro describe from, operand
    .set AT, TRANSFERS + 28 * \operand
    { load.32 r10, [\from + AT];      load.32 r11, [\from + AT + 4] }
    { load.32 r12, [\from + AT + 8];  load.32 r13, [\from + AT + 12] }
    { load.32 r14, [\from + AT + 16]; load.32 r15, [\from + AT + 20] }
.endm

# Moves all eight addresses to the next tile, as the lanes of one vector, and queues its inputs.
# m0 covers eight words.
.macro fetch
    vloadum.32 v0, [sp + OFFSETS], m0
    vloadum.32 v1, [level + FLIP], m0
    vloadum.32 v2, [level + DELTA], m0
    vloadum.32 v3, [sp + BASES], m0
    { load.32 r20, [level + FLIP + SLOTS]; load.32 r21, [level + FLIP + SLOTS + 4] }
    { load.32 r22, [level + FLIP + SLOTS + 8]; vxor v0, v0, v1 }
    vadd.32 v0, v0, v2
    { vstoreum.32 v0, [sp + OFFSETS], m0; vadd.32 v3, v3, v0 }
    vstoreum.32 v3, [sp + ADDRESSES], m0
    .rept 3, operand
        { load.32 r8, [sp + ADDRESSES + SLOTS + 4 * operand]
          load.32 r9, [sp + ADDRESSES + 4 * operand]
          beq r(20 + operand), 0, .Lkept\@_\(operand) }
        describe kind, operand
        load.32 r16, [kind + AT + 24]
        dma.3d ticket, r8, r9, r10, r11, r12, r13, r14, r15, r16
.Lkept\@_\(operand):
    .endr
.endm

.global stream
stream:
    { load.32 r8, [params + START + FLIP + SLOTS]; load.32 r9, [params + START + FLIP + SLOTS + 4]
      sub sp, sp, FRAME; mfirst m0, 32 }
    { load.32 r10, [params + START + FLIP + SLOTS + 8]; store.32 r2, [sp + BASES]; vsplat.32 v0, 0 }
    { load.32 r11, [params + START + FLIP + SLOTS + 12]; store.32 r3, [sp + BASES + 4] }
    { load.32 r12, [params + FIRST_KIND]; store.32 r4, [sp + BASES + 8] }
    { store.32 r6, [sp + BASES + 12]; sel r8, r8, r5, r2; sel r9, r9, r5, r3 }
    { store.32 r8, [sp + BASES + SLOTS]; sel r10, r10, r5, r4 }
    { store.32 r9, [sp + BASES + SLOTS + 4]; sel r11, r11, r5, r6 }
    store.32 r10, [sp + BASES + SLOTS + 8]
    store.32 r11, [sp + BASES + SLOTS + 12]
    vstoreum.32 v0, [sp + OFFSETS], m0
    { store.32 kind, [sp + SAVED + 4]; add kind, params, r12 }
    { store.32 ticket, [sp + SAVED + 8]; mov ticket, 0 }
    { store.32 level, [sp + SAVED + 20]; add level, params, START }
    fetch
    # The rest of the set-up hides behind the first transfer.
    { store.32 header, [sp + SAVED]; mov header, params; vsplat.32 v0, 0 }
    store.32 old_kind, [sp + SAVED + 12]
    store.32 old_home, [sp + SAVED + 16]
    store.32 lr, [sp + SAVED + 24]
    store.32 r7, [sp + ROUTINE]
    vstoreum.32 v0, [sp + COUNTERS], m0

.Ltile:
    { load.32 level, [header + INNERMOST]; load.32 params, [kind + CORE]
      mov old_kind, kind; mov arrived, ticket; mfirst m0, 32 }
    { load.32 out, [sp + ADDRESSES + SLOTS + 12]; load.32 old_home, [sp + ADDRESSES + 12]
      add counter, sp, COUNTERS }
    { load.32 a, [sp + ADDRESSES + SLOTS]; load.32 b, [sp + ADDRESSES + SLOTS + 4] }
    { load.32 c, [sp + ADDRESSES + SLOTS + 8]; load.32 r23, [sp + ROUTINE] }
    { add level, header, level; add params, header, params }
    store.32 out, [sp + RESULT]

    # Count like an odometer, until a level steps without wrapping.
.Lcount:
    { load.32 r8, [counter]; load.32 r9, [level + COUNT] }
    { load.32 r10, [level + LEAVE_FIRST]; load.32 r11, [level + ENTER_LAST] }
    load.32 r12, [level + WRAP]
    { add r13, r8, 1; sub r14, r9, 1 }
    { sel r10, r8, 0, r10; bge r13, r9, .Lwrap }
    { store.32 r13, [counter]; add kind, kind, r10; sub r14, r14, r13 }
    sel r11, r14, 0, r11
    add kind, kind, r11
    fetch

    # The tile's inputs were queued after the last result that used its slot, so one wait does.
.Lcompute:
    { dma.wait arrived; call r23 }
    { load.32 r20, [level + FLIP + SLOTS + 12]; load.32 r21, [level + COUNT] }
    describe old_kind, 3
    { load.32 r16, [old_kind + AT + 24]; load.32 r8, [sp + RESULT]; beq r20, 0, .Lsent }
    dma.3d ticket, old_home, r8, r10, r11, r13, r12, r14, r16, r15
.Lsent:
    bne r21, 0, .Ltile

    { load.32 lr, [sp + SAVED + 24]; load.32 header, [sp + SAVED]; mov r8, ticket }
    { load.32 kind, [sp + SAVED + 4]; load.32 ticket, [sp + SAVED + 8] }
    { load.32 old_kind, [sp + SAVED + 12]; load.32 old_home, [sp + SAVED + 16] }
    { load.32 level, [sp + SAVED + 20]; add sp, sp, FRAME }
    { dma.wait r8; ret }

.Lwrap:
    beq r9, 0, .Lcompute
    { store.32 r0, [counter] += 4; add kind, kind, r12 }
    { sub level, level, LEVEL_BYTES; jump .Lcount }
