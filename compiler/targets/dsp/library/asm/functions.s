# Functions of one operand: out = f(a). Each step is done for four vectors in a row, so the
# multiplier is busy in all but the first and last few cycles of a group.

.include "lanewise.inc"
.include "exp.inc"

.set ceiling, v27
.set one, v28
.set least, v29

.macro for_exp
    exp_constants
    vsplat.32 ceiling, 89.3
.endm

.macro exponential
    .rept 4, j; { vmax.40 v(Y + j), v(X + j), floor; refill j }; .endr
    each2 vmin.40, v(Y + j), v(Y + j), ceiling
    exp_factors Y, Z, T
    each2 vfmul.40, v(Z + j), v(Z + j), v(T + j)
.endm

.macro for_sigmoid
    vsplat.32 least, -87.0
    exp_constants -, 20.0
    vsplat.32 one, 1.0
.endm

# 1 / (1 + exp(-x)), by an estimate and a Newton step.
.macro sigmoid
    .rept 4, j; { vmax.40 v(Y + j), v(X + j), least; refill j }; .endr
    each2 vmin.40, v(Y + j), v(Y + j), floor
    exp_factors Y, Z, T
    each3 vfmac.40, v(T + j), one, v(Z + j), v(T + j)
    each1 vrecip.40, v(Z + j), v(T + j)
    each3 vfmsb.40, v(T + j), one, v(T + j), v(Z + j)
    each3 vfmac.40, v(Z + j), v(Z + j), v(Z + j), v(T + j)
.endm

# tanh and erf are x P(x^2) / Q(x^2), with x held where the ratio has reached 1. Q(0) is 1, and
# LOW and HIGH are -1 and 1.
.set ABOVE, 16              # from the highest power
.set BELOW, 22

.macro for_tanh
    vsplat.32 least, -9.1
    vsplat.32 ceiling, 9.1
    .set DEGREE, 4
    .set AT, ABOVE
    .irp value, 1.3242758e-08, 2.053401e-05, 0.003491285, 0.13377495, 1.0
        vsplat.32 v(AT), \value; .set AT, AT + 1
    .endr
    .set AT, BELOW
    .irp value, 7.732417e-07, 0.00032784126, 0.025860893, 0.46710816
        vsplat.32 v(AT), \value; .set AT, AT + 1
    .endr
.endm

.macro for_erf
    vsplat.32 least, -4.0
    vsplat.32 ceiling, 4.0
    .set DEGREE, 5
    .set AT, ABOVE
    .irp value, 1.8035639e-06, 0.0002877602, 0.004354735, 0.05455803, 0.20556188, 1.1283791
        vsplat.32 v(AT), \value; .set AT, AT + 1
    .endr
    .set AT, BELOW
    .irp value, 3.567306e-05, 0.0012854119, 0.016166909, 0.12019442, 0.51550615
        vsplat.32 v(AT), \value; .set AT, AT + 1
    .endr
.endm

.macro ratio
    each2 vmax.40, v(X + j), v(X + j), least
    vmin.40 v(X), v(X), ceiling
    .rept 4, j
        {
        vfmul.40 v(Y + j), v(X + j), v(X + j)
        .if j < 3; vmin.40 v(X + j + 1), v(X + j + 1), ceiling; .endif
        }
    .endr
    each3 vfmac.40, v(T + j), v(BELOW + 1), v(Y + j), v(BELOW)
    .rept DEGREE - 2, term
        each3 vfmac.40, v(T + j), v(BELOW + 2 + term), v(Y + j), v(T + j)
    .endr
    each3 vfmac.40, v(T + j), high, v(Y + j), v(T + j)
    each3 vfmac.40, v(Z + j), v(ABOVE + 1), v(Y + j), v(ABOVE)
    .rept DEGREE - 1, term
        each3 vfmac.40, v(Z + j), v(ABOVE + 2 + term), v(Y + j), v(Z + j)
    .endr
    .rept 4, j
        { vfmul.40 v(Z + j), v(Z + j), v(X + j); vrecip.40 v(Y + j), v(T + j); refill j }
    .endr
    each3 vfmsb.40, v(T + j), high, v(T + j), v(Y + j)
    each2 vfmul.40, v(Z + j), v(Z + j), v(Y + j)
    each3 vfmac.40, v(Z + j), v(Z + j), v(Z + j), v(T + j)
.endm

.set half, v16
.set three_eighths, v17

.macro for_roots
    vsplat.32 one, 1.0
    vsplat.32 half, 0.5
    vsplat.32 three_eighths, 0.375
.endm

# With e = 1 - x r^2 for the estimate r, 1 / sqrt(x) = r (1 + e/2 + 3e^2/8). At 0 and infinity e
# is NaN, and there the estimate is right.
.macro reciprocal_root
    each1 vrsqrt.40, v(Z + j), v(X + j)
    .rept 4, j; { vfmul.40 v(T + j), v(X + j), v(Z + j); refill j }; .endr
    each3 vfmsb.40, v(T + j), one, v(T + j), v(Z + j)
    each3 vfmac.40, v(Y + j), half, v(T + j), three_eighths
    each2 vfmul.40, v(T + j), v(T + j), v(Z + j)
    each3 vfmac.40, v(T + j), v(Z + j), v(T + j), v(Y + j)
    .rept 4, j
        vcmp.eq.40 m6, v(T + j), v(T + j)
        vsel v(Z + j), m6, v(T + j), v(Z + j)
    .endr
.endm

# Two Newton steps on x r. At 0 and infinity that is NaN though r is not, and x is the answer.
.macro root
    each1 vrsqrt.40, v(Y + j), v(X + j)
    each2 vfmul.40, v(Z + j), v(X + j), v(Y + j)
    each2 vfmul.40, v(Y + j), v(Y + j), half
    .rept 2
        each3 vfmsb.40, v(T + j), v(X + j), v(Z + j), v(Z + j)
        each3 vfmac.40, v(Z + j), v(Z + j), v(T + j), v(Y + j)
    .endr
    .rept 4, j
        vcmp.eq.40 m6, v(Y + j), v(Y + j)
        vsel v(T + j), m6, v(X + j), v(Y + j)
        vcmp.eq.40 m6, v(Z + j), v(Z + j)
        { vsel v(Z + j), m6, v(Z + j), v(T + j); refill j }
    .endr
.endm

.macro function name, setup, compute, clamped, p3, p4
    operands VECTOR, clamped=\clamped
    lanewise \name, \setup, \compute
.endm

instance exponential_f32, function, for_exp,     exponential
instance logistic_f32,    function, for_sigmoid, sigmoid
instance tanh_f32,        function, for_tanh,    ratio, 1
instance erf_f32,         function, for_erf,     ratio, 1
instance rsqrt_f32,       function, for_roots,   reciprocal_root
instance sqrt_f32,        function, for_roots,   root
