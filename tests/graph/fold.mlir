// RUN: rowcast opt %s -p fold --no-locations | FileCheck %s

// A broadcast is folded through, and never expanded.
// CHECK-LABEL: @broadcast
// CHECK-NEXT: %[[ROW:.*]] = "dsp.constant"() {value = dense<[3, 6]> : tensor<2xi32>}
// CHECK-NEXT: %[[ALL:.*]] = "dsp.broadcast_in_dim"(%[[ROW]])
// CHECK-NEXT: return %[[ALL]]
!tall = tensor<1000000x2xi32>
func.func @broadcast() -> !tall {
  %row = "dsp.constant"() {value = dense<[1, 2]> : tensor<2xi32>} : () -> tensor<2xi32>
  %three = "dsp.constant"() {value = dense<3> : !tall} : () -> !tall
  %0 = "dsp.broadcast_in_dim"(%row) {dimensions = array<i64: 1>} : (tensor<2xi32>) -> !tall
  %1 = "dsp.multiply"(%0, %three) : (!tall, !tall) -> !tall
  return %1 : !tall
}

// CHECK-LABEL: @empty
// CHECK-NEXT: %[[LOWEST:.*]] = "dsp.constant"() {value = dense<-128> : tensor<i8>}
// CHECK-NEXT: return %arg1, %[[LOWEST]]
func.func @empty(%none: tensor<0xi8>, %x: tensor<4xi8>) -> (tensor<4xi8>, tensor<i8>) {
  %0 = "dsp.concatenate"(%none, %x) {dimension = 0} : (tensor<0xi8>, tensor<4xi8>) -> tensor<4xi8>
  %1 = "dsp.reduce"(%none) {kind = "maximum", dimensions = array<i64: 0>} : (tensor<0xi8>) -> tensor<i8>
  return %0, %1 : tensor<4xi8>, tensor<i8>
}

// CHECK-LABEL: @branch
// CHECK-NEXT: "dsp.negate"(%arg0)
// CHECK-NEXT: return
func.func @branch(%x: tensor<f32>) -> tensor<f32> {
  %no = "dsp.constant"() {value = dense<false> : tensor<i1>} : () -> tensor<i1>
  %bit = "dsp.to_scalar"(%no) : (tensor<i1>) -> i1
  %0 = scf.if %bit -> tensor<f32> {
    scf.yield %x : tensor<f32>
  } else {
    %1 = "dsp.negate"(%x) : (tensor<f32>) -> tensor<f32>
    scf.yield %1 : tensor<f32>
  }
  return %0 : tensor<f32>
}
