# The exponential of four vectors at once.
#
# exp(x) = 2^n exp(r), where n is x / ln 2, rounded, and r is what remains. Adding ROUNDER leaves
# n in a float's low bits, from where a shift makes it an exponent. The polynomial gives twice
# exp(r) and the exponent is one less, so that n may reach 128. Results under 2^-125 are 0.

.set floor, v16
.set log2_e, v17
.set rounder, v18
.set ln_2, v19
.set shift, v20
.set POLYNOMIAL, 21         # v21..v26, from the highest power

# With `sign` as -, the result is exp(-x), and `floor` is a ceiling.
.macro exp_constants sign=+, limit=-87.3
    vsplat.32 floor, \limit
    vsplat.32 log2_e, \sign 1.44269504
    vsplat.32 rounder, 12583038.0       # 1.5 * 2^23 + 126
    vsplat.32 ln_2, \sign 0.693147181
    vsplat.32 shift, 23
    vsplat.32 v(POLYNOMIAL), \sign 0.016579304
    vsplat.32 v(POLYNOMIAL + 1), 0.0837964
    vsplat.32 v(POLYNOMIAL + 2), \sign 0.33335298
    vsplat.32 v(POLYNOMIAL + 3), 0.99998296
    vsplat.32 v(POLYNOMIAL + 4), \sign 1.9999994
    vsplat.32 v(POLYNOMIAL + 5), 2.0
.endm

# From x, held in range, in v(\x + j): exp(x) is v(\series + j) * v(\scale + j).
.macro exp_factors x, series, scale
    each3 vfmac.40, v(\scale + j), rounder, v(\x + j), log2_e
    each2 vsub.40, v(\series + j), v(\scale + j), rounder
    .rept 4, j
        { vfmsb.40 v(\x + j), v(\x + j), v(\series + j), ln_2
          vshl.32 v(\scale + j), v(\scale + j), shift }
    .endr
    each3 vfmac.40, v(\series + j), v(POLYNOMIAL + 1), v(\x + j), v(POLYNOMIAL)
    .rept 4, term
        each3 vfmac.40, v(\series + j), v(POLYNOMIAL + 2 + term), v(\x + j), v(\series + j)
    .endr
.endm
