# Embedding lookup: out[i] = b[a[i]], with each index held inside the table.
#
#   lookup_sram    copies rows through the registers, a strip of up to one vector at a time
#   lookup_dram    queues a transfer for each row, so that many are in flight
#   all_below_u32  the check of the indices: out is 1 if all of a is under LIMIT, and else 0
#
# The indices lie side by side, and the two after the last are read but not used.

.include "common.inc"

record                      # a walk: two nested loops over the indices
field LAST_ROW
field PITCH
field WIDTH
field TABLE_AT
field OUT_AT
field ITEMS
field OUT_STEP
field SWEEPS
field A_GAIN                # what the pointers gain between sweeps
field TABLE_GAIN
field OUT_GAIN
field NEXT
field A_AT

.set last_row, r6
.set pitch, r7
.set width, r8
.set table, r9
.set pout, r10
.set items, r11
.set out_step, r12
.set sweeps, r13
.set a_gain, r14
.set table_gain, r15
.set out_gain, r16
.set next, r17
.set pa, r18
.set index, r19
.set offset, r20
.set row, r21
.set ticket, r22

# Three stages overlap: loading an index, finding its row, and moving the row.
.macro lookup name, by_dma, p1, p2, p3, p4
    routine \name
.L\name.walk:
    { load.32 last_row, [params + LAST_ROW]; load.32 pitch, [params + PITCH] }
    { load.32 width, [params + WIDTH]; load.32 table, [params + TABLE_AT] }
    load.32 pa, [params + A_AT]
    { load.32 pout, [params + OUT_AT]; load.32 items, [params + ITEMS] }
    { load.32 out_step, [params + OUT_STEP]; load.32 sweeps, [params + SWEEPS] }
    { load.32 a_gain, [params + A_GAIN]; load.32 table_gain, [params + TABLE_GAIN] }
    { load.32 out_gain, [params + OUT_GAIN]; load.32 next, [params + NEXT]
      add table, b, table; mfirst m0, width }
    { add pout, out, pout; add pa, a, pa }
.L\name.sweep:
    { load.32 offset, [pa]; load.32 index, [pa + 4] += 8; loop0 .L\name.item, items }
    max offset, offset, 0
    min offset, offset, last_row
    mul offset, offset, pitch
.L\name.item:
    { add row, table, offset; max offset, index, 0; load.32 index, [pa] += 4 }
    .if \by_dma
        { dma.1d ticket, pout, row, width; min offset, offset, last_row; add pout, pout, out_step }
        { mul offset, offset, pitch; endloop0 }
    .else
        { vloadum.32 v0, [row], m0; min offset, offset, last_row }
        mul offset, offset, pitch
        { vstoreum.32 v0, [pout] += out_step, m0; endloop0 }
    .endif
    { add pa, pa, a_gain; add table, table, table_gain }
    { sub pa, pa, 8; add pout, pout, out_gain }
    { sub sweeps, sweeps, 1; bne sweeps, 1, .L\name.sweep }
    { add params, params, next; bne next, 0, .L\name.walk }
    .if \by_dma
        { dma.wait ticket; ret }
    .else
        ret
    .endif
.endm

instance lookup_sram, lookup, 0
instance lookup_dram, lookup, 1

record
field BYTES
field LIMIT
field RESUME                # whether out already holds the verdict on earlier elements

.macro all_below name, p0, p1, p2, p3, p4
    routine \name
    { load.32 width, [params + BYTES]; vloadr.32 v2, [params + LIMIT]; vsplat.32 v1, 0 }
    { load.32 next, [params + RESUME]; load.32 row, [out] }
    { add items, width, VB - 1; mfirst m0, width }
    { shru items, items, LOG_VB; sub width, width, VB }
    { sel row, next, row, 1; loop0 .Lvector, items }
.Lvector:
    { vloadum.32 v0, [a] += VB, m0; mfirst m0, width; sub width, width, VB }
    { vmax.u32 v1, v1, v0; endloop0 }
    vcmp.le.u32 m0, v2, v1
    vfrommask v1, m0
    vminall.32 v1, v1
    vextract.32 index, v1, 0
    sel row, index, 0, row
    { store.32 row, [out]; ret }
.endm

instance all_below_u32, all_below
