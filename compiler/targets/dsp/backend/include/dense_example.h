/* An example kernel: a dense layer by row broadcast. */
#include "rowcast_dsp.h"

/* y = x * weights + bias, optionally through a ReLU. `weights` has `inputs` rows of `outputs`
 * floats, and `outputs` is a multiple of DSP_LANES. All but `x` are aligned to a vector.
 *
 * A vfmac takes four cycles, so each vector of outputs is summed in four interleaved parts. */
static inline __attribute__((always_inline)) void
dense_by_rows(float *restrict y, const float *restrict x, const float *restrict weights,
              const float *restrict bias, int inputs, int outputs, int relu) {
  const dsp_vector zero = dsp_vsplat_32(0);
  for (int n = 0; n < outputs; n += DSP_LANES) {
    const float *row = weights + n;
    dsp_vector a = dsp_vload_32(bias + n), b = zero, c = zero, d = zero;
    int k = 0;
    for (; k + 4 <= inputs; k += 4, row += 4 * outputs) {
      a = dsp_vfmac_40(a, dsp_vloadr_32(x + k), dsp_vload_32(row));
      b = dsp_vfmac_40(b, dsp_vloadr_32(x + k + 1), dsp_vload_32(row + outputs));
      c = dsp_vfmac_40(c, dsp_vloadr_32(x + k + 2), dsp_vload_32(row + 2 * outputs));
      d = dsp_vfmac_40(d, dsp_vloadr_32(x + k + 3), dsp_vload_32(row + 3 * outputs));
    }
    for (; k < inputs; k++, row += outputs)
      a = dsp_vfmac_40(a, dsp_vloadr_32(x + k), dsp_vload_32(row));
    dsp_vector sum = dsp_vadd_40(dsp_vadd_40(a, b), dsp_vadd_40(c, d));
    dsp_vstore_32(relu ? dsp_vmax_40(sum, zero) : sum, y + n);
  }
}
