// RUN: rowcast opt %s -p fold-weights --no-locations | FileCheck %s

// (x @ w + b) * s + b = x @ (w * s) + (b * s + b)
// CHECK-LABEL: @batch_norm
// CHECK: dense<{{\[\[}}1.000000e+01, 4.000000e+01], [3.000000e+01, 8.000000e+01]]>
// CHECK-NEXT: "dsp.dot_general"
// CHECK-NEXT: dense<{{\[\[}}1.100000e+01, 4.200000e+01]]>
// CHECK-NEXT: "dsp.add"
// CHECK-NEXT: return
!row = tensor<1x2xf32>
func.func @batch_norm(%x: !row) -> !row {
  %w = "dsp.constant"() {value = dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>} : () -> tensor<2x2xf32>
  %b = "dsp.constant"() {value = dense<[[1.0, 2.0]]> : !row} : () -> !row
  %s = "dsp.constant"() {value = dense<[[10.0, 20.0]]> : !row} : () -> !row
  %0 = "dsp.dot_general"(%x, %w) {lhs_batching = array<i64>, rhs_batching = array<i64>,
      lhs_contracting = array<i64: 1>, rhs_contracting = array<i64: 0>} : (!row, tensor<2x2xf32>) -> !row
  %1 = "dsp.add"(%0, %b) : (!row, !row) -> !row
  %2 = "dsp.multiply"(%1, %s) : (!row, !row) -> !row
  %3 = "dsp.add"(%2, %b) : (!row, !row) -> !row
  return %3 : !row
}

// CHECK-LABEL: @padding
// CHECK-NEXT: "dsp.convolution"(%arg0, %arg1) {{.*}} high = array<i64: 1>, low = array<i64: 2>
func.func @padding(%x: tensor<1x4x1xf32>, %w: tensor<3x1x1xf32>) -> tensor<1x5x1xf32> {
  %zero = "dsp.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %0 = "dsp.pad"(%x, %zero) {low = array<i64: 0, 2, 0>, high = array<i64: 0, 0, 0>,
      interior = array<i64: 0, 0, 0>} : (tensor<1x4x1xf32>, tensor<f32>) -> tensor<1x6x1xf32>
  %1 = "dsp.convolution"(%0, %w) {strides = array<i64: 1>, dilations = array<i64: 1>, groups = 1,
      low = array<i64: 0>, high = array<i64: 1>} : (tensor<1x6x1xf32>, tensor<3x1x1xf32>) -> tensor<1x5x1xf32>
  return %1 : tensor<1x5x1xf32>
}
