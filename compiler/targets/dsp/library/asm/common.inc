# What every routine shares: the calling convention, and a way to name the words of a record.
#
#   name(params, a, b, c, out)                       every operand is in SRAM
#   name.streamed(params, a, b, c, workspace, out)   some are in DRAM; see stream.s
#
# `params` points to 32-bit words that give the shapes. Sizes and steps are in bytes.

.set VB, VECTOR_BYTES
.set LOG_VB, 6 + (VB > 64) + (VB > 128) + (VB > 256)

.set params, r1
.set a, r2
.set b, r3
.set c, r4
.set out, r5

.set FIELD, 0

# Starts a record. `field` then names its words in order.
.macro record
    .set FIELD, 0
.endm

.macro field name, words=1
    .set \name, FIELD
    .set FIELD, FIELD + 4 * (\words)
.endm

# Opens a routine, with both of its entry points.
.macro routine name
    .global \name, \name.streamed
\name.streamed:
    { mov r7, \name; jump stream }
\name:
.endm

# Defines a routine by a macro. A build that defines PICKED gets only those that it names.
.macro instance name, body, p0=0, p1=0, p2=0, p3=0, p4=0
    .if !defined(PICKED) || defined(pick.\name)
        \body \name, \p0, \p1, \p2, \p3, \p4
    .endif
.endm

.macro nothing
.endm

# One instruction for each of four items, by its count of inputs. The item's number is j.
.macro each1 op, result, x
    .rept 4, j; \op \result, \x; .endr
.endm

.macro each2 op, result, x, y
    .rept 4, j; \op \result, \x, \y; .endr
.endm

.macro each3 op, result, x, y, z
    .rept 4, j; \op \result, \x, \y, \z; .endr
.endm
