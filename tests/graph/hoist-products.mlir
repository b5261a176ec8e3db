// RUN: rowcast opt %s -p hoist-products --no-locations | FileCheck %s

// CHECK-LABEL: @main
// CHECK: "dsp.dot_general"{{.*}} (tensor<5x1x3xf32>, tensor<3x2xf32>)
// CHECK: scf.for
// CHECK-NOT: "dsp.concatenate"
// CHECK: "dsp.dot_general"{{.*}} (tensor<1x2xf32>, tensor<2x2xf32>)
// CHECK-NOT: "dsp.dot_general"
!h = tensor<1x2xf32>
func.func @main(%x: tensor<5x3xf32>, %w: tensor<5x2xf32>, %start: !h) -> !h {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c5 = arith.constant 5 : i32
  %0 = scf.for %i = %c0 to %c5 step %c1 iter_args(%h = %start) -> !h : i32 {
    %t = "dsp.from_scalar"(%i) : (i32) -> tensor<i32>
    %row = "dsp.dynamic_slice"(%x, %t) {dimension = 0} : (tensor<5x3xf32>, tensor<i32>) -> tensor<1x3xf32>
    %both = "dsp.concatenate"(%row, %h) {dimension = 1} : (tensor<1x3xf32>, !h) -> tensor<1x5xf32>
    %next = "dsp.dot_general"(%both, %w) {lhs_batching = array<i64>, rhs_batching = array<i64>,
      lhs_contracting = array<i64: 1>, rhs_contracting = array<i64: 0>} : (tensor<1x5xf32>, tensor<5x2xf32>) -> !h
    scf.yield %next : !h
  }
  return %0 : !h
}
