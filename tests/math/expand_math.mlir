// RUN: rowcast opt %s -p expand-math | FileCheck %s

// Division by a power of two is one multiply, and fp16 is computed in fp32.
// CHECK-LABEL: func.func @main
// CHECK: dense<2.500000e-01>
// CHECK: dsp.multiply
// CHECK: dsp.convert{{.*}} -> tensor<2x3xf32>
// CHECK: dsp.rsqrt_estimate
// CHECK: dsp.convert{{.*}} -> tensor<2x3xf16>
// CHECK-NEXT: return
func.func @main(%x: tensor<4xf32>, %y: tensor<2x3xf16>) -> (tensor<4xf32>, tensor<2x3xf16>) {
  %four = "dsp.constant"() {value = dense<4.0> : tensor<4xf32>} : () -> tensor<4xf32>
  %quarter = "dsp.divide"(%x, %four) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %root = "dsp.rsqrt"(%y) : (tensor<2x3xf16>) -> tensor<2x3xf16>
  return %quarter, %root : tensor<4xf32>, tensor<2x3xf16>
}
