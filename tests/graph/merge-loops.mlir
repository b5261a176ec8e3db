// RUN: rowcast opt %s -p merge-loops --no-locations | FileCheck %s

// CHECK-LABEL: @independent
// CHECK: scf.for {{.*}} -> (tensor<2x8xf32>)
// CHECK-NOT: scf.for
// CHECK: "dsp.negate"
!h = tensor<8xf32>
func.func @independent(%a: !h, %b: !h) -> (!h, !h) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c5 = arith.constant 5 : i32
  %0 = scf.for %i = %c0 to %c5 step %c1 iter_args(%h = %a) -> !h : i32 {
    %next = "dsp.tanh"(%h) : (!h) -> !h
    scf.yield %next : !h
  }
  %1 = "dsp.negate"(%0) : (!h) -> !h
  %2 = scf.for %i = %c0 to %c5 step %c1 iter_args(%h = %b) -> !h : i32 {
    %next = "dsp.tanh"(%h) : (!h) -> !h
    scf.yield %next : !h
  }
  return %1, %2 : !h, !h
}

// CHECK-LABEL: @one_after_the_other
// CHECK-COUNT-2: scf.for {{.*}} -> (tensor<8xf32>)
func.func @one_after_the_other(%a: !h, %b: !h) -> (!h, !h) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c5 = arith.constant 5 : i32
  %0 = scf.for %i = %c0 to %c5 step %c1 iter_args(%h = %a) -> !h : i32 {
    %next = "dsp.tanh"(%h) : (!h) -> !h
    scf.yield %next : !h
  }
  %1 = "dsp.negate"(%0) : (!h) -> !h
  %2 = scf.for %i = %c0 to %c5 step %c1 iter_args(%h = %1) -> !h : i32 {
    %next = "dsp.tanh"(%h) : (!h) -> !h
    scf.yield %next : !h
  }
  return %1, %2 : !h, !h
}
