# Matrix products and convolutions, by row broadcast:
#
#   out[row, lane] = clamp(bias + sum over k of a[row, k] * b[k, lane])
#
# A step loads one vector of b and broadcasts one element of each row of a. From five rows up it
# takes one cycle a row, which is the machine's peak.
#
#   gemm_f32        c holds a bias for each lane. With pixels as rows, and the rows of the window as
#                   segments, this is the channels-last convolution.
#   gemm_rows_f32   c holds a bias for each row. With filters as rows and the pixels of a plane in
#                   the lanes, this is the channels-first convolution, for layers with few filters.
#   gemm_pairs_f32  For columns that fill half a vector at most. A broadcast takes two neighbouring k,
#                   so b is packed as [k/2][lane][2], and c has a zero after each bias.
#   gemm_f16        A word holds two neighbouring k, so b is packed as [k/2][lane][2]. Sums and the
#                   bias are fp32, and the result is fp16.
#   gemm_f16_f32    The same, with an fp32 result.

.include "tile.inc"

.set ONE_F32, 0             # the terms that a step takes from each row
.set TWO_F32, 1
.set TWO_F16, 2

.macro multiply_f32 row
    vfmac.40 v(SUM + \row), v(SUM + \row), v(TERM + \row), factor
.endm

.macro multiply_f16 row
    vfmacw.20 v(SUM + \row), v(ODD + \row), v(SUM + \row), v(ODD + \row), v(TERM + \row), factor
.endm

.macro bias_of_lanes rows, resumed
    { vloadum.32 bias, [pbias], bias_lanes; bne resume, 0, \resumed }
.endm

.macro bias_of_rows rows, resumed
    .rept (\rows + 1) / 2, pair
        {
        vloadr.32 v(SUM + 2 * pair), [pbias + 8 * pair]
        .if 2 * pair + 1 < \rows
            vloadr.32 v(SUM + 2 * pair + 1), [pbias + 8 * pair + 4]
        .endif
        .if pair == 0
            bne resume, 0, \resumed
        .endif
        }
    .endr
.endm

.macro gemm name, combine, start, shared, packing, narrow
    .set LAG, 0
    .set ALU_BOUND, 0
    .set SPARE, 1
    .set FACTORS, 1
    .set RESUMES, !\narrow
    .set SHARED, \shared
    .set HALVES, \packing == TWO_F16
    .set PAIRS, \packing == TWO_F32
    .set NARROW, \narrow
    .set INTEGER, 0
    tiled \name, fetch_rows, \combine, \start
.endm

instance gemm_f32,       gemm, multiply_f32, bias_of_lanes, 1, ONE_F32, 0
instance gemm_rows_f32,  gemm, multiply_f32, bias_of_rows,  0, ONE_F32, 0
instance gemm_pairs_f32, gemm, multiply_f32, bias_of_lanes, 1, TWO_F32, 0
instance gemm_f16,       gemm, multiply_f16, bias_of_lanes, 1, TWO_F16, 1
instance gemm_f16_f32,   gemm, multiply_f16, bias_of_lanes, 1, TWO_F16, 0
