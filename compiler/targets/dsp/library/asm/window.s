# Depthwise convolution and pooling: each lane keeps to itself.
#
#   out[row, lane] = clamp(bias + sum over taps of a[row, tap, lane] * b[tap, lane])
#
# Every term is a vector that may be unaligned, so the memory slots set the pace: a step takes a
# cycle for each row, and one more if it has weights.
#
#   depthwise_f32          Lanes are channels; b and c hold a weight and a bias for each.
#   depthwise_planar_f32   Lanes are pixels; one weight and one bias serve them all.
#   pool_sum_f32           The sum of the taps, each times the one word at b: an average.
#   pool_max_f32, pool_min_f32

.include "tile.inc"

.macro fetch_terms rows, t, a_step, b_step
    .if \t >= LAG && \t - LAG < \rows
        vloadum.32 v(TERM + \t - LAG), [r(ROW + \t - LAG)] += \a_step, lanes
    .endif
.endm

.macro fetch_channels rows, t, a_step, b_step
    .if \t == 0
        vloadum.32 loaded, [pb] += \b_step, lanes
    .endif
    fetch_terms \rows, \t, \a_step, \b_step
.endm

.macro fetch_plane rows, t, a_step, b_step
    .if \t == 0
        vloadr.32 loaded, [pb] += \b_step
    .endif
    fetch_terms \rows, \t, \a_step, \b_step
.endm

.macro weigh row
    vfmac.40 v(SUM + \row), v(SUM + \row), v(TERM + \row), factor
.endm

.macro keep_larger row
    vmax.40 v(SUM + \row), v(SUM + \row), v(TERM + \row)
.endm

.macro keep_smaller row
    vmin.40 v(SUM + \row), v(SUM + \row), v(TERM + \row)
.endm

.macro bias_of_channels rows, resumed
    vloadum.32 bias, [pbias], bias_lanes
.endm

.macro bias_of_plane rows, resumed
    vloadr.32 bias, [pbias]
.endm

.macro from_zero rows, resumed
    { vloadr.32 factor, [pb]; vmov bias, zero }
.endm

.macro from_low rows, resumed
    vmov bias, low
.endm

.macro from_high rows, resumed
    vmov bias, high
.endm

.macro window name, fetch, combine, start, weighted, alu_bound
    .set LAG, \weighted
    .set FACTORS, \weighted
    .set SPARE, 0
    .set ALU_BOUND, \alu_bound
    .set RESUMES, 0
    .set SHARED, 1
    .set HALVES, 0
    .set PAIRS, 0
    .set NARROW, 0
    .set INTEGER, 0
    tiled \name, \fetch, \combine, \start
.endm

instance depthwise_f32,        window, fetch_channels, weigh,        bias_of_channels, 1
instance depthwise_planar_f32, window, fetch_plane,    weigh,        bias_of_plane,    1
instance pool_sum_f32,         window, fetch_terms,    weigh,        from_zero,        0
instance pool_max_f32,         window, fetch_terms,    keep_larger,  from_low,         0, 1
instance pool_min_f32,         window, fetch_terms,    keep_smaller, from_high,        0, 1
