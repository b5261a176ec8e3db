# Moving and converting rows. A concatenation is a copy of each part to its place.
#
#   copy        bytes, at any addresses
#   clamp_f32   a copy held between LOW and HIGH
#   fill        the word LOW, everywhere
#   spread_32   each word of a, along a row
#   f16_to_f32, f32_to_f16, i32_to_f32, s8_to_i32, s8_to_f32
#   f32_to_s8   of whole numbers that a byte can hold
#   dma_copy    a transfer between DRAM and SRAM, with no pass through the registers

.include "lanewise.inc"

.irp op, vmov, vwiden.20, vnarrow.20.o, vcvt.40.32, vwiden.s8, vcvt.40.s8
    .macro by_\op
        .rept 4, j; { \op v(Z + j), v(X + j); refill j }; .endr
    .endm
.endr

.macro to_bytes
    .rept 4, j; { vcvt.32.40 v(Z + j), v(X + j); refill j }; .endr
    each1 vnarrow.s8, v(Z + j), v(Z + j)
.endm

.macro pattern
    each1 vmov, v(Z + j), low
.endm

.macro move name, setup, compute, kind, clamped, resize
    operands \kind, clamped=\clamped, resize=\resize
    lanewise \name, \setup, \compute
.endm

instance copy,       move, nothing, by_vmov,       VECTOR
instance clamp_f32,  move, nothing, by_vmov,       VECTOR, 1
instance fill,       move, pattern, nothing,       NONE
instance spread_32,  move, nothing, by_vmov,       SCALAR
instance f16_to_f32, move, nothing, by_vwiden.20,  VECTOR, 0, 1
instance f32_to_f16, move, nothing, by_vnarrow.20.o, VECTOR, 0, -1
instance i32_to_f32, move, nothing, by_vcvt.40.32, VECTOR
instance s8_to_i32,  move, nothing, by_vwiden.s8,  VECTOR, 0, 2
instance s8_to_f32,  move, nothing, by_vcvt.40.s8, VECTOR, 0, 2
instance f32_to_s8,  move, nothing, to_bytes,      VECTOR, 0, -2

# The parameters are the run, and twice a count, a step in out and a step in a.
.global dma_copy
dma_copy:
    { load.32 r6, [params];      load.32 r7, [params + 4] }
    { load.32 r8, [params + 8];  load.32 r9, [params + 12] }
    { load.32 r10, [params + 16]; load.32 r11, [params + 20] }
    load.32 r12, [params + 24]
    dma.3d r6, out, a, r6, r7, r8, r9, r10, r11, r12
    { dma.wait r6; ret }
