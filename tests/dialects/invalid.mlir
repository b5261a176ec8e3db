// RUN: not rowcast opt %s --split-input-file 2>&1 | FileCheck %s

// CHECK: dsp.add: operands differ: tensor<2xf32> and tensor<3xf32>
func.func @main(%a: tensor<2xf32>, %b: tensor<3xf32>) {
  %0 = "dsp.add"(%a, %b) : (tensor<2xf32>, tensor<3xf32>) -> tensor<2xf32>
  return
}

// -----

// CHECK: dsp.transpose: the result must be tensor<3x2xf32>
func.func @main(%a: tensor<2x3xf32>) {
  %0 = "dsp.transpose"(%a) {permutation = array<i64: 1, 0>} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

// CHECK: permutation
func.func @main(%a: tensor<2x3xf32>) {
  %0 = "dsp.transpose"(%a) : (tensor<2x3xf32>) -> tensor<3x2xf32>
  return
}

// -----

// CHECK: dsp.exponential: it is not defined on int32
func.func @kernel(%a: tensor<i32>) {
  %0 = "dsp.exponential"(%a) : (tensor<i32>) -> tensor<i32>
  return
}

// -----

// CHECK: dsp.negate: shapes must be static
func.func @main(%a: tensor<?xf32>) {
  %0 = "dsp.negate"(%a) : (tensor<?xf32>) -> tensor<?xf32>
  return
}

// -----

// CHECK: bf16 is not an element type of the dsp dialect
func.func @main(%a: tensor<2xbf16>) {
  %0 = "dsp.negate"(%a) : (tensor<2xbf16>) -> tensor<2xbf16>
  return
}

// -----

// CHECK: expected base type 'builtin.tensor'
func.func @main(%a: tensor<*xf32>) {
  %0 = "dsp.negate"(%a) : (tensor<*xf32>) -> tensor<*xf32>
  return
}

// -----

// CHECK: scf.for: it must count from 0 by 1 to a constant
func.func @main(%a: tensor<f32>, %n: i32) {
  %0 = scf.for %i = %n to %n step %n iter_args(%b = %a) -> tensor<f32> : i32 {
    scf.yield %b : tensor<f32>
  }
  return
}

// -----

// CHECK: arith.addf has no place in a tensor graph
func.func @main(%a: tensor<2xf32>) {
  %0 = arith.addf %a, %a : tensor<2xf32>
  return
}

// -----

// CHECK: dsp.negate cannot stand outside a function
%0 = "dsp.negate"(%0) : (tensor<f32>) -> tensor<f32>
func.func private @f(tensor<f32>)

// -----

// CHECK: tensor<2xf32, "sparse"> is not a plain tensor type
func.func @main(%a: tensor<2xf32, "sparse">) {
  return
}

// -----

// CHECK: past the limit of 1 GiB
func.func @main(%a: tensor<1000000x1000000xf32>) {
  return
}

// -----

// CHECK: scf.while: its condition must hand its arguments on
func.func @main(%a: tensor<i1>) {
  %0 = scf.while (%b = %a) : (tensor<i1>) -> tensor<i1> {
    %bit = "dsp.to_scalar"(%b) : (tensor<i1>) -> i1
    scf.condition(%bit) %a : tensor<i1>
  } do {
  ^body(%b: tensor<i1>):
    scf.yield %b : tensor<i1>
  }
  return
}

// -----

// CHECK: each state needs one result of its type
func.func @main(%a: tensor<f32> {dsp.initial = dense<0.0> : tensor<f32>}) {
  return
}
