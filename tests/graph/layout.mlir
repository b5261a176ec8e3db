// RUN: rowcast opt %s -p layout --no-locations | FileCheck %s

// CHECK-LABEL: @main
// CHECK-NOT: "dsp.transpose"
// CHECK: "dsp.broadcast_in_dim"(%arg1) {{.*}} -> tensor<1x8x3xf32>
// CHECK-NEXT: "dsp.add"(%arg0,
// CHECK-NEXT: "dsp.reduce_window"{{.*}} window = array<i64: 1, 2, 1>}
// CHECK-NEXT: return
!first = tensor<1x3x8xf32>
func.func @main(%x: tensor<1x8x3xf32>, %bias: tensor<3xf32>) -> tensor<1x4x3xf32> {
  %0 = "dsp.transpose"(%x) {permutation = array<i64: 0, 2, 1>} : (tensor<1x8x3xf32>) -> !first
  %1 = "dsp.broadcast_in_dim"(%bias) {dimensions = array<i64: 1>} : (tensor<3xf32>) -> !first
  %2 = "dsp.add"(%0, %1) : (!first, !first) -> !first
  %3 = "dsp.reduce_window"(%2) {kind = "maximum", window = array<i64: 1, 1, 2>,
      strides = array<i64: 1, 1, 2>, dilations = array<i64: 1, 1, 1>} : (!first) -> tensor<1x3x4xf32>
  %4 = "dsp.transpose"(%3) {permutation = array<i64: 0, 2, 1>} : (tensor<1x3x4xf32>) -> tensor<1x4x3xf32>
  return %4 : tensor<1x4x3xf32>
}
