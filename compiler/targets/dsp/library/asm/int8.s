# Convolutions and products of bytes, on the frame of tile.inc. A term is four bytes to a lane.
#
#   gemm_s8         A word of a is broadcast, and b is packed as [k/4][lane][4].
#   gemm_pairs_s8   For results that fill half a vector at most. A broadcast takes eight bytes.
#   depthwise_s8    A vector of a is loaded, and a permutation brings each lane its four taps.
#
# c holds a whole vector each of biases, multipliers, shifts and zero points, and then the
# permutation. The sums are requantised as LiteRT does it, with two roundings, and stored as bytes.
# Ties go up, which is right where all negative sums are clamped. In the `.signed` forms they go
# away from zero. The `_i32` forms store the sums as they are.

.include "tile.inc"

.set multiplier, bias       # once the rows have started from it
.set shift, next_factor
.set zero_point, v30
.set ones, v31              # 1 in the first byte of each word
.set sign_bit, zero
.set taps, v30              # while the terms come in

.macro fetch_windows rows, t, a_step, b_step
    .if \t == 0
        vloadum.32 loaded, [pb] += \b_step, lanes
    .elif \t <= \rows
        vloadu.32 v(TERM + \t - 1), [r(ROW + \t - 1)] += \a_step
    .endif
    .if ROLE != FIRST && \t < \rows
        gather \t
    .endif
.endm

.macro gather row
    vperm.8 v(ODD + \row), v(TERM + \row), taps
.endm

.macro multiply_bytes row
    vfmac.10 v(SUM + \row), v(SUM + \row), v((LAG > 0) * (ODD - TERM) + TERM + \row), factor
.endm

.macro constants rows, resumed
    {
    vload.32 bias, [pbias]
    .if LAG; vload.32 taps, [pbias + 4 * VB]; .endif
    .if RESUMES; bne resume, 0, \resumed; .endif
    }
.endm

# Whether bundle t is among the COUNT from `first` on. It then works on register v(SUM + AT).
.macro stage first
    .set AT, (t - (\first)) << PAIRS
    .set NOW, t >= \first && t < \first + COUNT
.endm

# Two rows of pairs become one vector, whose upper half is the second row.
.macro merge_pairs
    .set AT, t - MERGE - (t - MERGE) % 2
    .if t >= MERGE && t < MERGE + 2 * COUNT
        vperm2.32 v(TERM + t - MERGE), v(SUM + AT), v(SUM + AT + 1), v(LANES_OF + t - MERGE - AT)
    .endif
    stage MERGE + 2 * COUNT
    .if NOW; vadd.32 v(SUM + AT), v(TERM + AT), v(TERM + AT + 1); .endif
.endm

# Each stage follows the one before row by row, as soon as its slot is free.
.macro requantise label, rows, combine, clamped
    .set COUNT, (\rows + PAIRS) >> PAIRS
    .set MERGE, max(5, \rows + 4 - 2 * COUNT + 1)
    .set SCALE, LAG + max(\rows, 4)
    .if PAIRS; .set SCALE, max(SCALE, MERGE + 2 * COUNT + 1); .endif
    .set SIGN, SCALE + 4
    .set SHIFT, SIGN + 2 * COUNT * SIGNED
    .set OFFSET, max(SHIFT + 1, SCALE + COUNT)
    .set RAISE, max(OFFSET + 4, SHIFT + COUNT)
    .set NARROWING, RAISE + 2 * COUNT * \clamped
    .set STORE, NARROWING + 4
    .if RAW; .set STORE, LAG + 5; .endif
    .rept STORE + \rows - \clamped, bundle
        .set t, bundle + \clamped
        {
        .if t == 0
            load.32 a_jump, [params + BIAS_NEXT]; load.32 b_jump, [params + OUT_NEXT]
            sub tiles, tiles, 1
            .if !RAW; bne bounded, 0, \label.bounded; .endif
        .elif t == 1 && !RAW
            vload.32 multiplier, [pbias + VB]; vload.32 shift, [pbias + 2 * VB]
        .elif t == 4
            add jumps, pout, b_jump
        .endif
        .if t == max(4, \rows)
            add pbias, pbias, a_jump
            .if !RAW; vload.32 zero_point, [pbias + 3 * VB]; .endif
        .endif
        .if LAG && t < \rows; gather t; .endif
        .if t >= LAG && t - LAG < \rows; \combine (t - LAG); .endif

        .if !RAW
            .if PAIRS; merge_pairs; .endif
            stage SCALE
            .if NOW; vmulh.32 v(SUM + AT), v(SUM + AT), multiplier; .endif
            stage SIGN
            .if NOW && SIGNED; vshr.32 v(TERM + AT), v(SUM + AT), sign_bit; .endif
            stage SIGN + COUNT
            .if NOW && SIGNED; vadd.32 v(SUM + AT), v(SUM + AT), v(TERM + AT); .endif
            stage SHIFT
            .if NOW; vshrr.32 v(SUM + AT), v(SUM + AT), shift; .endif
            stage OFFSET
            .if NOW; vfmac.10 v(SUM + AT), v(SUM + AT), zero_point, ones; .endif
            stage RAISE
            .if NOW && \clamped; vmax.32 v(SUM + AT), v(SUM + AT), low; .endif
            stage RAISE + COUNT
            .if NOW && \clamped; vmin.32 v(SUM + AT), v(SUM + AT), high; .endif
            stage NARROWING
            .if NOW; vnarrow.s8 v(SUM + AT), v(SUM + AT); .endif
        .endif

        .set AT, t - STORE
        .if AT >= 0
            .set UPPER, PAIRS && AT % 2
            .set onward, out_row
            .if AT == \rows - 1
                .set onward, 0
                mov pout, jumps; bne tiles, 0, \label
            .endif
            vstoreum.32 v(SUM + AT - UPPER), [pout - UPPER * LANES / 2] += onward, m(2 + UPPER)
        .endif
        }
    .endr
.endm

.macro byte_constants
    vsplat.32 ones, 1
    vsplat.32 sign_bit, 31
    .if PAIRS; mfirst m4, LANES / 2; .endif
.endm

# The mask of the second row of a merged vector. `tiles` holds the width of a row.
.macro byte_masks
    .if PAIRS
        add a_jump, tiles, LANES / 2
        mfirst m3, a_jump
        mxor m3, m3, m4
    .endif
.endm

.macro bytes name, fetch, lag, pairs, signed, raw
    .set LAG, \lag
    .set PAIRS, \pairs
    .set SIGNED, \signed
    .set RAW, \raw
    .set SPARE, !LAG
    .set RESUMES, RAW && !LAG
    .set FACTORS, 1
    .set SHARED, 1
    .set HALVES, 0
    .set INTEGER, 1
    tiled \name, \fetch, multiply_bytes, constants, requantise, byte_constants, byte_masks
.endm

instance gemm_s8,              bytes, fetch_rows,    0, 0, 0, 0
instance gemm_s8.signed,       bytes, fetch_rows,    0, 0, 1, 0
instance gemm_s8_i32,          bytes, fetch_rows,    0, 0, 0, 1
instance gemm_pairs_s8,        bytes, fetch_rows,    0, 1, 0, 0
instance gemm_pairs_s8.signed, bytes, fetch_rows,    0, 1, 1, 0
instance depthwise_s8,         bytes, fetch_windows, 3, 0, 0, 0
instance depthwise_s8.signed,  bytes, fetch_windows, 3, 0, 1, 0
instance depthwise_s8_i32,     bytes, fetch_windows, 3, 0, 0, 1
