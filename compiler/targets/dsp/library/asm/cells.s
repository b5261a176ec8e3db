# The arithmetic of a recurrent cell's step, from the sums of its gates on. s is the logistic.
#
#   lstm_state_f32    out = s(f + FORGET) * b + s(i) * tanh(g), where a holds i, f and g
#   lstm_output_f32   out = s(a) * tanh(b)
#   gru_reset_f32     out = s(a) * b
#   gru_update_f32    out = s(a) * b + (1 - s(a)) * tanh(c)
#
# The `.peepholes` forms add c * b to each gate under s, and `gru_reset_f32.biased` adds c to out.
#
# A cell is a few vectors long, so latency is what costs. As s(x) = (1 + tanh(x / 2)) / 2, one
# stream of instructions serves both functions, for up to six vectors at once. An item is one
# vector of out, a group is as many items as fill the six, and each size of group has its own code.

.include "common.inc"

record                      # a walk: sweeps over a run of items
field ITEMS
field WIDTH
field LAST_WIDTH
field STEP, 4               # of a, b, c and out
field SWEEPS
field GAIN, 4               # what they gain between sweeps
field I_AT                  # where the gates lie in a,
field F_AT
field G_AT
field PEEPHOLE_AT           # and the forget gate's peepholes in c
field FORGET                # half of its bias

.set left, r6
.set width, r7
.set last_width, r8
.set a_step, r9
.set b_step, r10
.set c_step, r11
.set out_step, r12
.set sweeps, r13
.set input_gate, r14
.set forget_gate, r15
.set candidate, r16
.set peephole, r17
.set early_b, r18

.set X, 0
.set Y, 6
.set Z, 12
.set T, 18
.set below, v24             # the coefficients that the next step of each polynomial adds,
.set above, v25
.set first_below, v26       # and those of the highest power
.set first_above, v27
.set least, v28
.set most, v29
.set one, v30
.set half, v31

.set LIMIT, 9.05            # where the ratio is exactly 1
.set BELOW_1, 0.00032784126
.set ABOVE_1, 2.053401e-05

# Item n of the group has mask m0, or m1 if it is the last.
.macro load_items first, pointer, step
    .rept GROUP, n
        vloadum.32 v(\first + n), [\pointer] += \step, m(n == GROUP - 1)
    .endr
.endm

.macro for count, op, result, x, y, z
    .rept \count, n; \op \result, \x, \y, \z; .endr
.endm

.macro halve count
    .rept \count, n; vfmul.40 v(X + n), v(X + n), half; .endr
.endm

.macro horner sum, start, coefficient, spent, next
    .rept COUNT, n
        {
        vfmac.40 v(\sum + n), \coefficient, v(Y + n), \start
        .if n == 0; vsplat.32 \spent, \next; .endif
        }
    .endr
.endm

# v(Z + n) = tanh(v(X + n)), by the ratio of functions.s. Then v(X + n) holds item n of b, if asked.
.macro tanh count, loads_b
    .set COUNT, \count
    .rept COUNT, n; vmax.40 v(X + n), v(X + n), least; .endr
    vmin.40 v(X), v(X), most
    .rept COUNT, n
        {
        vfmul.40 v(Y + n), v(X + n), v(X + n)
        .if n + 1 < COUNT; vmin.40 v(X + n + 1), v(X + n + 1), most; .endif
        }
    .endr
    horner T, first_below, below, above, ABOVE_1
    horner Z, first_above, above, below, 0.025860893
    horner T, v(T + n), below, above, 0.003491285
    horner Z, v(Z + n), above, below, 0.46710816
    horner T, v(T + n), below, above, 0.13377495
    horner Z, v(Z + n), above, below, BELOW_1
    for COUNT, vfmac.40, v(T + n), one, v(Y + n), v(T + n)
    for COUNT, vfmac.40, v(Z + n), one, v(Y + n), v(Z + n)
    .rept COUNT, n
        { vfmul.40 v(Z + n), v(Z + n), v(X + n); vrecip.40 v(Y + n), v(T + n) }
    .endr
    .rept COUNT, n
        {
        vfmsb.40 v(T + n), one, v(T + n), v(Y + n)
        .if \loads_b && n < GROUP; vloadum.32 v(X + n), [b] += b_step, m(n == GROUP - 1); .endif
        }
    .endr
    .rept COUNT, n; vfmul.40 v(Z + n), v(Z + n), v(Y + n); .endr
    for COUNT, vfmac.40, v(Z + n), v(Z + n), v(Z + n), v(T + n)
.endm

.macro to_logistic count
    for \count, vfmac.40, v(Z + n), half, v(Z + n), half
.endm

.macro lstm_state
    .set I, GROUP
    .set G, 2 * GROUP
    .if MORE
        load_items T, early_b, b_step
        load_items Y, peephole, c_step
        load_items Y + I, c, c_step
    .endif
    load_items X, forget_gate, a_step
    load_items X + I, input_gate, a_step
    vloadr.32 v(Z), [params + FORGET]
    .rept 2 * GROUP, n
        {
        .if MORE;      vfmac.40 v(X + n), v(X + n), v(Y + n), v(T + n % GROUP); .endif
        .if n < GROUP; vloadum.32 v(X + G + n), [candidate] += a_step, m(n == GROUP - 1); .endif
        .if !MORE && n >= GROUP; vfmul.40 v(X + n), v(X + n), half; .endif
        }
    .endr
    for GROUP, vfmac.40, v(X + n), v(Z), v(X + n), half
    .rept GROUP * MORE, n; vfmul.40 v(X + I + n), v(X + I + n), half; .endr
    tanh 3 * GROUP, 1
    to_logistic 2 * GROUP
    .rept GROUP, n; vfmul.40 v(Z + n), v(Z + n), v(X + n); .endr
    for GROUP, vfmac.40, v(Z + n), v(Z + n), v(Z + I + n), v(Z + G + n)
.endm

.macro lstm_output
    load_items X, a, a_step
    load_items X + GROUP, b, b_step
    .if MORE
        load_items Y, c, c_step
        for GROUP, vfmac.40, v(X + n), v(X + n), v(Y + n), v(X + GROUP + n)
    .endif
    halve GROUP
    tanh 2 * GROUP, 0
    to_logistic GROUP
    .rept GROUP, n; vfmul.40 v(Z + n), v(Z + n), v(Z + GROUP + n); .endr
.endm

.macro gru_reset
    load_items X, a, a_step
    halve GROUP
    tanh GROUP, 1
    .if MORE
        load_items Y, c, c_step
        to_logistic GROUP
        for GROUP, vfmac.40, v(Z + n), v(Y + n), v(Z + n), v(X + n)
    .else
        to_logistic GROUP
        .rept GROUP, n; vfmul.40 v(Z + n), v(Z + n), v(X + n); .endr
    .endif
.endm

.macro gru_update
    load_items X, a, a_step
    load_items X + GROUP, c, c_step
    halve GROUP
    tanh 2 * GROUP, 1
    .rept GROUP, n
        { vfmac.40 v(Z + n), half, v(Z + n), half; vsub.40 v(X + n), v(X + n), v(Z + GROUP + n) }
    .endr
    for GROUP, vfmac.40, v(Z + n), v(Z + GROUP + n), v(Z + n), v(X + n)
.endm

.macro cell name, formula, full, more, has_gates, p4
    .set MORE, \more
    routine \name
    { load.32 width, [params + WIDTH]; load.32 last_width, [params + LAST_WIDTH]
      vsplat.32 half, 0.5 }
    { load.32 left, [params + ITEMS]; load.32 a_step, [params + STEP]; vsplat.32 least, -LIMIT }
    { load.32 b_step, [params + STEP + 4]; load.32 c_step, [params + STEP + 8]
      vsplat.32 most, LIMIT }
    { load.32 out_step, [params + STEP + 12]; load.32 sweeps, [params + SWEEPS]
      vsplat.32 one, 1.0 }
    .if \has_gates
        { load.32 input_gate, [params + I_AT]; load.32 forget_gate, [params + F_AT]
          vsplat.32 below, BELOW_1 }
        { load.32 candidate, [params + G_AT]; load.32 peephole, [params + PEEPHOLE_AT]
          vsplat.32 first_below, 7.732417e-07 }
        { vsplat.32 first_above, 1.3242758e-08; mov early_b, b }
        mfirst m0, width
        { add input_gate, a, input_gate; add forget_gate, a, forget_gate }
        { add candidate, a, candidate; add peephole, c, peephole }
    .else
        mfirst m0, width
        vsplat.32 below, BELOW_1
        vsplat.32 first_below, 7.732417e-07
        vsplat.32 first_above, 1.3242758e-08
    .endif
.L\name.group:
    cmp.le r19, left, \full
    sel r19, r19, last_width, width
    { mfirst m1, r19; blt left, \full, .L\name.below.\(\full) }
    .rept \full, smaller
        .set GROUP, \full - smaller
        .if smaller
.L\name.below.\(GROUP + 1):
            .if GROUP > 1; blt left, GROUP, .L\name.below.\(GROUP); .endif
        .endif
        \formula
        .rept GROUP, n
            {
            vstoreum.32 v(Z + n), [out] += out_step, m(n == GROUP - 1)
            .if n == GROUP - 1 && !smaller
                sub left, left, GROUP; bgt left, GROUP, .L\name.group
            .endif
            }
        .endr
        { sub sweeps, sweeps, 1; bne sweeps, 1, .L\name.again }
        ret
    .endr

.L\name.again:
    { load.32 r19, [params + GAIN]; load.32 r20, [params + GAIN + 4] }
    { load.32 r21, [params + GAIN + 8]; load.32 r22, [params + GAIN + 12] }
    load.32 left, [params + ITEMS]
    .if \has_gates
        { add input_gate, input_gate, r19; add forget_gate, forget_gate, r19 }
        { add early_b, early_b, r20; add peephole, peephole, r21 }
        { add candidate, candidate, r19; add b, b, r20 }
    .else
        { add a, a, r19; add b, b, r20 }
    .endif
    { add c, c, r21; add out, out, r22 }
    jump .L\name.group
.endm

instance lstm_state_f32,            cell, lstm_state,  2, 0, 1
instance lstm_state_f32.peepholes,  cell, lstm_state,  2, 1, 1
instance lstm_output_f32,           cell, lstm_output, 3, 0
instance lstm_output_f32.peepholes, cell, lstm_output, 3, 1
instance gru_reset_f32,             cell, gru_reset,   3, 0
instance gru_reset_f32.biased,      cell, gru_reset,   3, 1
instance gru_update_f32,            cell, gru_update,  3, 0
