// One dense layer, after each pass of the lowering.
// RUN: rowcast opt %s --no-locations -p form-kernels | FileCheck %s --check-prefix FORM
// RUN: rowcast opt %s --no-locations -p form-kernels,choose-lanes | FileCheck %s --check-prefix LANES
// RUN: rowcast opt %s --no-locations -p form-kernels,choose-lanes,pack-weights | FileCheck %s --check-prefix PACK
// RUN: rowcast opt %s --no-locations -p form-kernels,choose-lanes,pack-weights,place-buffers | FileCheck %s --check-prefix PLACE
// RUN: rowcast opt %s --no-locations -p form-kernels,choose-lanes,pack-weights,place-buffers,tile \
// RUN:   | FileCheck %s --check-prefix TILE
// RUN: rowcast opt %s --no-locations -p form-kernels,choose-lanes,pack-weights,place-buffers,tile,row-broadcast \
// RUN:   | FileCheck %s --check-prefix VECTOR
// RUN: rowcast opt %s --no-locations -p form-kernels,choose-lanes,pack-weights,place-buffers,tile,row-broadcast,plan-dma,insert-waits \
// RUN:   | FileCheck %s --check-prefix WAITS
// RUN: rowcast opt %s --no-locations -p form-kernels,choose-lanes,pack-weights,place-buffers,tile,row-broadcast,plan-dma,insert-waits,lower-main \
// RUN:   | FileCheck %s --check-prefix MAIN
// RUN: rowcast opt %s --no-locations -p form-kernels,choose-lanes,pack-weights,place-buffers,tile,row-broadcast,plan-dma,insert-waits,lower-main,convert-to-llvm \
// RUN:   | FileCheck %s --check-prefix LLVM
// RUN: not rowcast opt %s -p form-kernels,row-broadcast 2>&1 | FileCheck %s --check-prefix EARLY

// The transpose is only an indexing map, and the bias and the relu join the product.
// FORM: func.func private @product_0(%arg0: memref<63x5xf32>
// FORM: "dspk.read"(%arg0) {map = affine_map<(d0, d1, d2) -> (d2, d0)>}
// FORM: "dspk.accumulate"
// FORM: "dsp.add"
// FORM: "dsp.maximum"
// FORM-NEXT: "dspk.write"({{.*}}) {map = affine_map<(d0, d1, d2) -> (d0, d1)>}
// FORM: extents = array<i64: 5, 60, 63>, iterator_types = ["parallel", "parallel", "reduction"]
// FORM-NOT: func.func private

// LANES: block = array<i64: 5, 1, {{.*}}lanes = array<i64: 1, 60, 1>

// Each row of 60 weights becomes a whole vector.
// PACK: "dspk.read"(%arg2) {map = affine_map<(d0, d1, d2) -> (d1 floordiv 60, d1 mod 60)>, packed = 64 : i64}

// PLACE-DAG: memref.global @input.0 {{.*}}dspk.space = "dram"
// PLACE-DAG: memref.global @constant.{{.*}}dspk.space = "sram"

// The sum is cut in two, so that half the operands arrive while the other half is used.
// TILE: "dspk.transfer"
// TILE: call @product_0
// TILE: "dspk.transfer"
// TILE: call @product_1
// TILE: "dspk.transfer"{{.*}}memref<1200xi8>

// VECTOR: scf.for
// VECTOR: "dspv.vloadr_32"
// VECTOR: "dspv.vfmac_40"
// VECTOR: scf.yield
// VECTOR: "dspv.vmax_40"
// VECTOR: "dspv.mfirst"
// VECTOR: "dspv.vstorem_32"

// WAITS: memref.alloc() {dspk.address =
// WAITS-COUNT-4: "dspk.transfer"
// WAITS: "dspk.wait"
// WAITS: call @product.0
// WAITS: "dspk.wait"
// WAITS: call @product.1
// WAITS: %[[OUTPUT:.*]] = "dspk.transfer"{{.*}}memref<1200xi8>
// WAITS-NEXT: "dspk.wait"(%[[OUTPUT]])

// MAIN: llvm.mlir.global external @sram.arena{{.*}}section = ".sram.bss"
// MAIN: "dspv.dma_1d"
// MAIN: "dspv.dma_wait"

// LLVM: llvm.call @llvm.dsp.vfmac.40
// LLVM-NOT: dspv

// EARLY: error: {{.*}}run choose-lanes first

!result = tensor<5x60xf32>
func.func @main(%x: tensor<63x5xf32>, %w: tensor<63x60xf32>) -> !result {
  %rows = "dsp.transpose"(%x) {permutation = array<i64: 1, 0>} : (tensor<63x5xf32>) -> tensor<5x63xf32>
  %product = "dsp.dot_general"(%rows, %w) {lhs_batching = array<i64>, rhs_batching = array<i64>,
      lhs_contracting = array<i64: 1>, rhs_contracting = array<i64: 0>}
      : (tensor<5x63xf32>, tensor<63x60xf32>) -> !result
  %bias = "dsp.iota"() {dimension = 1 : i64} : () -> !result
  %zero = "dsp.constant"() {value = dense<0.0> : !result} : () -> !result
  %sum = "dsp.add"(%product, %bias) : (!result, !result) -> !result
  %relu = "dsp.maximum"(%sum, %zero) : (!result, !result) -> !result
  return %relu : !result
}
