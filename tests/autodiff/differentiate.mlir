// RUN: rowcast opt %s -p differentiate | FileCheck %s

// The gradient of sum(floor(x) * x), where floor passes its gradient straight through.
// CHECK-NOT: func.func private
// CHECK:      func.func @main(%[[X:.*]]: tensor<4xf32>
// CHECK:      %[[FLOOR:.*]] = "dsp.floor"(%[[X]])
// CHECK-DAG:  %[[THROUGH:.*]] = "dsp.multiply"(%{{.*}}, %[[X]])
// CHECK-DAG:  %[[DIRECT:.*]] = "dsp.multiply"(%{{.*}}, %[[FLOOR]])
// CHECK:      %[[SUM:.*]] = "dsp.add"(%[[DIRECT]], %[[THROUGH]])
// CHECK-NEXT: return %[[SUM]]

func.func private @through(%x: tensor<4xf32>, %g: tensor<4xf32>) -> tensor<4xf32> {
  return %g : tensor<4xf32>
}

func.func private @round(%x: tensor<4xf32>) -> tensor<4xf32>
    attributes {autodiff.rule = "through", autodiff.arguments = array<i64: 0>} {
  %0 = "dsp.floor"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

func.func private @f(%x: tensor<4xf32>) -> tensor<f32> {
  %0 = func.call @round(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %1 = "dsp.multiply"(%0, %x) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %2 = "dsp.reduce"(%1) {kind = "add", dimensions = array<i64: 0>} : (tensor<4xf32>) -> tensor<f32>
  return %2 : tensor<f32>
}

func.func private @f.gradient(tensor<4xf32>) -> (tensor<f32>, tensor<4xf32>)
    attributes {autodiff.gradient_of = "f", autodiff.arguments = array<i64: 0>}

func.func @main(%x: tensor<4xf32> {dsp.name = "x"}) -> (tensor<4xf32> {dsp.name = "slope"}) {
  %0:2 = func.call @f.gradient(%x) : (tensor<4xf32>) -> (tensor<f32>, tensor<4xf32>)
  return %0#1 : tensor<4xf32>
}
