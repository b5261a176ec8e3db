/* The NNL paper's four networks in plain C: the loops that one would write first.
 *
 * Every size is a constant that the compiler can see. Each entry point takes the parameters in the
 * order of its layers, with the layouts of the NNL blocks. */

#include <math.h>

#define LAYER static inline __attribute__((always_inline)) void

enum { STEPS = 10, CELLS = 93, CLASSES = 61 };
enum activation { NONE, RELU, SIGMOID };

typedef const float *restrict input;
typedef float *restrict output;

static inline float activate(enum activation kind, float v) {
  return kind == SIGMOID ? 1 / (1 + expf(-v)) : kind == RELU && v < 0 ? 0 : v;
}

LAYER dense(int n, int m, enum activation kind, input w, input b, input x, output y) {
  for (int o = 0; o < m; o++) {
    float sum = b[o];
    for (int i = 0; i < n; i++) sum += w[o * n + i] * x[i];
    y[o] = activate(kind, sum);
  }
}

/* 5 by 5 filters and ReLU. */
LAYER convolve(int channels, int size, int filters, input w, input b, input x, output y) {
  int out = size - 4;
  for (int o = 0; o < filters; o++)
    for (int row = 0; row < out; row++)
      for (int column = 0; column < out; column++) {
        float sum = b[o];
        for (int i = 0; i < channels; i++)
          for (int p = 0; p < 5; p++)
            for (int q = 0; q < 5; q++)
              sum += w[((o * channels + i) * 5 + p) * 5 + q] *
                     x[(i * size + row + p) * size + column + q];
        y[(o * out + row) * out + column] = activate(RELU, sum);
      }
}

static inline float larger(float a, float b) { return a > b ? a : b; }

LAYER pool(int channels, int size, input x, output y) {
  for (int row = 0; row < channels * size / 2; row++)
    for (int column = 0; column < size / 2; column++) {
      const float *tile = x + 2 * (row * size + column);
      y[row * size / 2 + column] =
          larger(larger(tile[0], tile[1]), larger(tile[size], tile[size + 1]));
    }
}

/* An LSTM over n inputs a step, and the dense layer that reads it. */
LAYER recur(int n, const float *const *p, input x, output y) {
  float hidden[CELLS] = {0}, memory[CELLS] = {0}, fed[4 * CELLS], gates[4 * CELLS];
  for (int t = 0; t < STEPS; t++) {
    dense(n, 4 * CELLS, NONE, p[0], p[2], x + t * n, fed);
    dense(CELLS, 4 * CELLS, NONE, p[1], fed, hidden, gates);
    for (int i = 0; i < CELLS; i++) {
      memory[i] = activate(SIGMOID, gates[CELLS + i]) * memory[i] +
                  activate(SIGMOID, gates[i]) * tanhf(gates[2 * CELLS + i]);
      hidden[i] = activate(SIGMOID, gates[3 * CELLS + i]) * tanhf(memory[i]);
    }
    dense(CELLS, CLASSES, NONE, p[3], p[4], hidden, y + t * CLASSES);
  }
}

void mlp(const float *const *p, input x, output y) {
  float h1[150], h2[150];
  dense(64, 150, SIGMOID, p[0], p[1], x, h1);
  dense(150, 150, SIGMOID, p[2], p[3], h1, h2);
  dense(150, 14, NONE, p[4], p[5], h2, y);
}

void lenet5(const float *const *p, input x, output y) {
  float c1[6 * 28 * 28], s1[6 * 14 * 14], c2[16 * 10 * 10], s2[400], f1[120], f2[84];
  convolve(1, 32, 6, p[0], p[1], x, c1);
  pool(6, 28, c1, s1);
  convolve(6, 14, 16, p[2], p[3], s1, c2);
  pool(16, 10, c2, s2);
  dense(400, 120, RELU, p[4], p[5], s2, f1);
  dense(120, 84, RELU, p[6], p[7], f1, f2);
  dense(84, 10, NONE, p[8], p[9], f2, y);
}

void lstm(const float *const *p, input x, output y) { recur(26, p, x, y); }

void lrcn(const float *const *p, input x, output y) {
  float scores[STEPS * 10];
  for (int t = 0; t < STEPS; t++) lenet5(p, x + t * 32 * 32, scores + t * 10);
  recur(10, p + 10, scores, y);
}
