// RUN: rowcast opt %s -p merge-siblings --no-locations | FileCheck %s

// CHECK-LABEL: @narrow
// CHECK: "dsp.dot_general"{{.*}} -> tensor<1x48xf32>
// CHECK-COUNT-2: "dsp.slice"
// CHECK-NEXT: return
!x = tensor<1x32xf32>
func.func @narrow(%x: !x) -> (tensor<1x24xf32>, tensor<1x24xf32>) {
  %a = "dsp.constant"() {value = dense<1.0> : tensor<32x24xf32>} : () -> tensor<32x24xf32>
  %b = "dsp.constant"() {value = dense<2.0> : tensor<32x24xf32>} : () -> tensor<32x24xf32>
  %0 = "dsp.dot_general"(%x, %a) {lhs_batching = array<i64>, rhs_batching = array<i64>,
      lhs_contracting = array<i64: 1>, rhs_contracting = array<i64: 0>} : (!x, tensor<32x24xf32>) -> tensor<1x24xf32>
  %1 = "dsp.dot_general"(%x, %b) {lhs_batching = array<i64>, rhs_batching = array<i64>,
      lhs_contracting = array<i64: 1>, rhs_contracting = array<i64: 0>} : (!x, tensor<32x24xf32>) -> tensor<1x24xf32>
  return %0, %1 : tensor<1x24xf32>, tensor<1x24xf32>
}

// 72 columns take two vectors, merged or not.
// CHECK-LABEL: @no_gain
// CHECK-COUNT-2: "dsp.dot_general"
func.func @no_gain(%x: !x) -> (tensor<1x36xf32>, tensor<1x36xf32>) {
  %a = "dsp.constant"() {value = dense<1.0> : tensor<32x36xf32>} : () -> tensor<32x36xf32>
  %b = "dsp.constant"() {value = dense<2.0> : tensor<32x36xf32>} : () -> tensor<32x36xf32>
  %0 = "dsp.dot_general"(%x, %a) {lhs_batching = array<i64>, rhs_batching = array<i64>,
      lhs_contracting = array<i64: 1>, rhs_contracting = array<i64: 0>} : (!x, tensor<32x36xf32>) -> tensor<1x36xf32>
  %1 = "dsp.dot_general"(%x, %b) {lhs_batching = array<i64>, rhs_batching = array<i64>,
      lhs_contracting = array<i64: 1>, rhs_contracting = array<i64: 0>} : (!x, tensor<32x36xf32>) -> tensor<1x36xf32>
  return %0, %1 : tensor<1x36xf32>, tensor<1x36xf32>
}
