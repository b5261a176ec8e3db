// RUN: rowcast opt %s -p loops --no-locations | FileCheck %s

// The counter, the limit and the invariant exponential all leave the loop.
// CHECK-LABEL: @main
// CHECK-DAG: %[[TRIPS:.*]] = arith.constant 4 : i32
// CHECK-DAG: %[[GAIN:.*]] = "dsp.exponential"(%arg0)
// CHECK: scf.for %{{.*}} to %[[TRIPS]] {{.*}} iter_args(%[[Y:[a-z0-9]*]] = %arg0) -> (tensor<4xf32>)
// CHECK-NEXT: "dsp.multiply"(%[[Y]], %[[GAIN]])
// CHECK-NEXT: scf.yield
!n = tensor<i32>
!v = tensor<4xf32>
func.func @main(%x: !v) -> !v {
  %two = "dsp.constant"() {value = dense<2> : !n} : () -> !n
  %nine = "dsp.constant"() {value = dense<9> : !n} : () -> !n
  %0:3 = scf.while (%i = %two, %limit = %nine, %y = %x) : (!n, !n, !v) -> (!n, !n, !v) {
    %more = "dsp.compare"(%i, %limit) {direction = "LT"} : (!n, !n) -> tensor<i1>
    %bit = "dsp.to_scalar"(%more) : (tensor<i1>) -> i1
    scf.condition(%bit) %i, %limit, %y : !n, !n, !v
  } do {
  ^body(%i: !n, %limit: !n, %y: !v):
    %next = "dsp.add"(%i, %two) : (!n, !n) -> !n
    %gain = "dsp.exponential"(%x) : (!v) -> !v
    %z = "dsp.multiply"(%y, %gain) : (!v, !v) -> !v
    scf.yield %next, %limit, %z : !n, !n, !v
  }
  return %0#2 : !v
}
