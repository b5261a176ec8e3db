/* The dense speech network in C. `weights.h` defines its widths, weights and biases, and the
 * build defines one of DOT_PRODUCTS, SCALED_ROWS and INTRINSICS. */
#include "rowcast_dsp.h"
#include "weights.h"

#if defined(DOT_PRODUCTS)
/* The usual way to write it: each output is the dot product of a row of weights with the input. */
static void dense(float *restrict y, const float *restrict x, const float *restrict weights,
                  const float *restrict bias, int inputs, int outputs, int relu) {
  for (int n = 0; n < outputs; n++) {
    float sum = bias[n];
    for (int k = 0; k < inputs; k++)
      sum += weights[n * inputs + k] * x[k];
    y[n] = relu && sum < 0 ? 0 : sum;
  }
}
#elif defined(SCALED_ROWS)
/* The loops the other way round, on transposed weights, so that no sum waits for the last. */
static inline __attribute__((always_inline)) void
dense(float *restrict y, const float *restrict x, const float *restrict weights,
      const float *restrict bias, int inputs, int outputs, int relu) {
  for (int n = 0; n < outputs; n++)
    y[n] = bias[n];
  for (int k = 0; k < inputs; k++)
    for (int n = 0; n < outputs; n++)
      y[n] += weights[k * outputs + n] * x[k];
  for (int n = 0; relu && n < outputs; n++)
    y[n] = y[n] < 0 ? 0 : y[n];
}
#else
#include "dense_example.h"
#define dense dense_by_rows
#endif

float mfcc[WIDTH0], logits[WIDTH4] DSP_ALIGNED;
static float hidden1[WIDTH1] DSP_ALIGNED, hidden2[WIDTH2] DSP_ALIGNED, hidden3[WIDTH3] DSP_ALIGNED;

int main(void) {
  dense(hidden1, mfcc, weights1, bias1, WIDTH0, WIDTH1, 1);
  dense(hidden2, hidden1, weights2, bias2, WIDTH1, WIDTH2, 1);
  dense(hidden3, hidden2, weights3, bias3, WIDTH2, WIDTH3, 1);
  dense(logits, hidden3, weights4, bias4, WIDTH3, WIDTH4, 0);
  return 0;
}
