// RUN: rowcast opt %s -p form-kernels --split-input-file --no-locations | FileCheck %s

// A value that is padded and also read elsewhere is computed once, into the padded buffer.
// CHECK-LABEL: @fill_0(%arg0: memref<12xf32>)
// CHECK: @map_1
// CHECK: %[[PADDED:.*]] = memref.alloc() {{.*}} : memref<12xf32>
// CHECK: "dspk.view"(%[[PADDED]]) {offset = 8 : i64
// CHECK-NEXT: call @map_1
// CHECK: call @reduce_2
// CHECK: "dspk.view"(%[[PADDED]]) {offset = 8 : i64
// CHECK: call @map_3
func.func @main(%x: tensor<8xf32>) -> (tensor<10xf32>, tensor<8xf32>) {
  %y = "dsp.negate"(%x) : (tensor<8xf32>) -> tensor<8xf32>
  %zero = "dsp.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %padded = "dsp.pad"(%y, %zero) {low = array<i64: 2>, high = array<i64: 2>, interior = array<i64: 0>}
      : (tensor<8xf32>, tensor<f32>) -> tensor<12xf32>
  %sums = "dsp.reduce_window"(%padded) {kind = "add", window = array<i64: 3>, strides = array<i64: 1>,
      dilations = array<i64: 1>} : (tensor<12xf32>) -> tensor<10xf32>
  %other = "dsp.abs"(%y) : (tensor<8xf32>) -> tensor<8xf32>
  return %sums, %other : tensor<10xf32>, tensor<8xf32>
}

// -----

// A value with two users in one elementwise chain is not stored.
// CHECK-LABEL: @map_0
// CHECK: %[[NEGATED:.*]] = "dsp.negate"
// CHECK: %[[GATE:.*]] = "dsp.logistic"(%[[NEGATED]])
// CHECK: "dsp.multiply"(%[[NEGATED]], %[[GATE]])
// CHECK-NOT: memref.alloc
func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = "dsp.negate"(%x) : (tensor<8xf32>) -> tensor<8xf32>
  %gate = "dsp.logistic"(%y) : (tensor<8xf32>) -> tensor<8xf32>
  %swish = "dsp.multiply"(%y, %gate) : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
  return %swish : tensor<8xf32>
}
