// RUN: rowcast opt %s -p precision --precision fp16 --no-locations | FileCheck %s

// The sum and its tail are fp32; what is stored between the products is fp16.
// CHECK-LABEL: @main
// CHECK: "dsp.dot_general"{{.*}} (tensor<2x2xf16>, tensor<2x2xf16>) -> tensor<2x2xf32>
// CHECK-NEXT: "dsp.tanh"{{.*}} -> tensor<2x2xf32>
// CHECK-NEXT: "dsp.narrow"{{.*}} -> tensor<2x2xf16>
// CHECK-NEXT: "dsp.dot_general"{{.*}} (tensor<2x2xf16>, tensor<2x2xf16>) -> tensor<2x2xf32>
!m = tensor<2x2xf32>
func.func @main(%x: !m) -> !m {
  %w = "dsp.constant"() {value = dense<[[1.0, 2.0], [3.0, 4.0]]> : !m} : () -> !m
  %0 = "dsp.dot_general"(%x, %w) {lhs_batching = array<i64>, rhs_batching = array<i64>,
      lhs_contracting = array<i64: 1>, rhs_contracting = array<i64: 0>} : (!m, !m) -> !m
  %1 = "dsp.tanh"(%0) : (!m) -> !m
  %2 = "dsp.dot_general"(%1, %w) {lhs_batching = array<i64>, rhs_batching = array<i64>,
      lhs_contracting = array<i64: 1>, rhs_contracting = array<i64: 0>} : (!m, !m) -> !m
  return %2 : !m
}
