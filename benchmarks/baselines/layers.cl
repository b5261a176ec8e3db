/* Plain OpenCL layers: one work-item for each output. The second dimension counts frames. */

enum { NONE, RELU, SIGMOID };

float activate(int kind, float v) {
  return kind == SIGMOID ? 1 / (1 + exp(-v)) : kind == RELU ? fmax(v, 0.0f) : v;
}

kernel void dense(global float *y, global const float *x, global const float *w,
                  global const float *b, int n, int kind) {
  int o = get_global_id(0), frame = get_global_id(1);
  float sum = b[o];
  for (int i = 0; i < n; i++) sum += w[o * n + i] * x[frame * n + i];
  y[frame * get_global_size(0) + o] = activate(kind, sum);
}

/* 5 by 5 filters and ReLU. */
kernel void convolve(global float *y, global const float *x, global const float *w,
                     global const float *b, int channels, int size) {
  int id = get_global_id(0), frame = get_global_id(1), out = size - 4;
  int o = id / (out * out), row = id / out % out, column = id % out;
  x += frame * channels * size * size;
  float sum = b[o];
  for (int i = 0; i < channels; i++)
    for (int p = 0; p < 5; p++)
      for (int q = 0; q < 5; q++)
        sum += w[((o * channels + i) * 5 + p) * 5 + q] *
               x[(i * size + row + p) * size + column + q];
  y[frame * get_global_size(0) + id] = activate(RELU, sum);
}

kernel void pool(global float *y, global const float *x, int size) {
  int id = get_global_id(1) * get_global_size(0) + get_global_id(0);
  x += 2 * (id / (size / 2) * size + id % (size / 2));
  y[id] = fmax(fmax(x[0], x[1]), fmax(x[size], x[size + 1]));
}

/* Step t of an LSTM. `fed` holds the input's share of the gates, for all steps. */
kernel void recur(global float *hidden, global float *memory, global const float *fed,
                  global const float *u, int t) {
  int o = get_global_id(0), cells = get_global_size(0);
  float gates[4];
  for (int gate = 0; gate < 4; gate++) {
    float sum = fed[(t * 4 + gate) * cells + o];
    for (int i = 0; t > 0 && i < cells; i++)
      sum += u[(gate * cells + o) * cells + i] * hidden[(t - 1) * cells + i];
    gates[gate] = sum;
  }
  float kept = t > 0 ? activate(SIGMOID, gates[1]) * memory[o] : 0;
  memory[o] = kept + activate(SIGMOID, gates[0]) * tanh(gates[2]);
  hidden[t * cells + o] = activate(SIGMOID, gates[3]) * tanh(memory[o]);
}
