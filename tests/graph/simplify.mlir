// RUN: rowcast opt %s -p simplify --no-locations | FileCheck %s

!v = tensor<4xf32>

// CHECK-LABEL: @divide
// CHECK-NEXT: dense<2.500000e-01>
// CHECK-NEXT: "dsp.multiply"
// CHECK-NEXT: return
func.func @divide(%x: !v) -> !v {
  %four = "dsp.constant"() {value = dense<4.0> : !v} : () -> !v
  %0 = "dsp.divide"(%x, %four) : (!v, !v) -> !v
  return %0 : !v
}

// 41 * (1 / 41) is not 1.
// CHECK-LABEL: @inexact_reciprocal
// CHECK: "dsp.divide"
func.func @inexact_reciprocal(%x: !v) -> !v {
  %c = "dsp.constant"() {value = dense<41.0> : !v} : () -> !v
  %0 = "dsp.divide"(%x, %c) : (!v, !v) -> !v
  return %0 : !v
}

// CHECK-LABEL: @slice_of_concatenation
// CHECK-NEXT: "dsp.slice"(%arg1) {limits = array<i64: 3>, starts = array<i64: 1>
// CHECK-NEXT: return
func.func @slice_of_concatenation(%a: !v, %b: !v) -> tensor<2xf32> {
  %0 = "dsp.concatenate"(%a, %b) {dimension = 0} : (!v, !v) -> tensor<8xf32>
  %1 = "dsp.slice"(%0) {starts = array<i64: 5>, limits = array<i64: 7>, strides = array<i64: 1>}
      : (tensor<8xf32>) -> tensor<2xf32>
  return %1 : tensor<2xf32>
}

// CHECK-LABEL: @gather_of_every_third
// CHECK-NEXT: "dsp.slice"(%arg0) {{.*}} strides = array<i64: 3>}
// CHECK-NEXT: return
func.func @gather_of_every_third(%x: tensor<9xf32>) -> tensor<3xf32> {
  %rows = "dsp.constant"() {value = dense<[1, 4, 7]> : tensor<3xi32>} : () -> tensor<3xi32>
  %0 = "dsp.gather"(%x, %rows) {axis = 0} : (tensor<9xf32>, tensor<3xi32>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}

// CHECK-LABEL: @there_and_back
// CHECK-NEXT: return %arg0
func.func @there_and_back(%x: tensor<2x3x4xf32>) -> tensor<2x3x4xf32> {
  %0 = "dsp.transpose"(%x) {permutation = array<i64: 2, 0, 1>} : (tensor<2x3x4xf32>) -> tensor<4x2x3xf32>
  %1 = "dsp.reshape"(%0) : (tensor<4x2x3xf32>) -> tensor<4x6xf32>
  %2 = "dsp.transpose"(%1) {permutation = array<i64: 1, 0>} : (tensor<4x6xf32>) -> tensor<6x4xf32>
  %3 = "dsp.reshape"(%2) : (tensor<6x4xf32>) -> tensor<2x3x4xf32>
  return %3 : tensor<2x3x4xf32>
}

// Rounding to fp16 is not undone by widening again.
// CHECK-LABEL: @lossy_conversion
// CHECK-COUNT-2: "dsp.convert"
func.func @lossy_conversion(%x: !v) -> !v {
  %0 = "dsp.convert"(%x) : (!v) -> tensor<4xf16>
  %1 = "dsp.convert"(%0) : (tensor<4xf16>) -> !v
  return %1 : !v
}
