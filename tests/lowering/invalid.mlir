// RUN: not rowcast opt %s --split-input-file 2>&1 | FileCheck %s

// CHECK: expected 'vector<64xi32>' but got 'vector<32xi32>'
func.func @widths_differ(%a: vector<64xi32>, %b: vector<32xi32>) {
  %0 = "dspv.vfmul_40"(%a, %b) : (vector<64xi32>, vector<32xi32>) -> vector<64xi32>
  return
}

// -----

// CHECK: attribute "map" is expected
func.func @no_map(%base: memref<4xf32>) {
  %0 = "dspk.read"(%base) : (memref<4xf32>) -> tensor<f32>
  return
}
