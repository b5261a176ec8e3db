// RUN: rowcast opt %s -p cse,dce --no-locations | FileCheck %s

// CHECK-LABEL: @main
// CHECK-NEXT: %[[SUM:.*]] = "dsp.add"(%arg0, %arg1)
// CHECK-NEXT: %[[FLAG:.*]] = "dsp.compare"(%[[SUM]], %[[SUM]]) {direction = "EQ"}
// CHECK-NEXT: "dsp.check"(%[[FLAG]])
// CHECK-NEXT: "dsp.subtract"(%arg0, %arg1)
// CHECK-NEXT: "dsp.subtract"(%arg1, %arg0)
// CHECK-NEXT: return
!t = tensor<f32>
func.func @main(%a: !t, %b: !t) -> (!t, !t) {
  %0 = "dsp.add"(%a, %b) : (!t, !t) -> !t
  %1 = "dsp.add"(%b, %a) : (!t, !t) -> !t
  %ok = "dsp.compare"(%0, %1) {direction = "EQ"} : (!t, !t) -> tensor<i1>
  "dsp.check"(%ok) {message = "NaN"} : (tensor<i1>) -> ()
  %bit = "dsp.to_scalar"(%ok) : (tensor<i1>) -> i1
  %unused = scf.if %bit -> !t {
    scf.yield %a : !t
  } else {
    scf.yield %b : !t
  }
  %2 = "dsp.subtract"(%a, %b) : (!t, !t) -> !t
  %3 = "dsp.subtract"(%b, %a) : (!t, !t) -> !t
  return %2, %3 : !t, !t
}
