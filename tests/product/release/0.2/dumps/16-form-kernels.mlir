module {
  memref.global @output.0 : memref<4xf32> = uninitialized {dspk.role = "output"}
  memref.global @input.0 : memref<8xf32> = uninitialized {dspk.role = "input"}
  memref.global @constant.2 : memref<32xf32> = dense<[0.0883461684, 0.280505508, -1.9215728, 0.385570884, -1.4290998, 3.09030819, -0.821600973, 1.13927042, 0.673179328, -0.666575432, -1.44045377, 0.372540057, 0.478461415, 6.742300e-01, -1.93593597, 0.693473458, 0.557609797, 0.887569844, 0.222461343, 0.430764943, 0.620901823, 8.930940e-01, -0.828441858, 0.209073663, -0.345603347, -7.499830e-01, -1.62850726, 0.204774022, 0.793696582, 1.06576812, -0.722725868, -1.69328332]> {dspk.role = "constant"}
  func.func private @product_0(%arg0: memref<8xf32> loc("p"), %arg1: memref<4x8xf32> loc("p"), %arg2: memref<4xf32> loc("p")) {
    "dspk.kernel"() ({
      %0 = "dspk.read"(%arg0) {map = affine_map<(d0, d1) -> (d1)>} : (memref<8xf32>) -> tensor<f32> loc("p")
      %1 = "dspk.read"(%arg1) {map = affine_map<(d0, d1) -> (d0, d1)>} : (memref<4x8xf32>) -> tensor<f32> loc("p")
      %2 = "dsp.multiply"(%0, %1) : (tensor<f32>, tensor<f32>) -> tensor<f32> loc("p")
      %3 = "dspk.accumulate"(%2) {kind = "add"} : (tensor<f32>) -> tensor<f32> loc("p")
      "dspk.write"(%3, %arg2) {map = affine_map<(d0, d1) -> (d0)>} : (tensor<f32>, memref<4xf32>) -> () loc("p")
      vector.yield loc("p")
    }) {extents = array<i64: 4, 8>, iterator_types = ["parallel", "reduction"]} : () -> () loc("p")
    return loc("p")
  } loc("p")
  func.func private @map_1(%arg0: memref<4xf32> loc("frame"), %arg1: memref<4xf32> loc("frame")) {
    "dspk.kernel"() ({
      %0 = "dspk.read"(%arg0) {map = affine_map<(d0) -> (d0)>} : (memref<4xf32>) -> tensor<f32> loc("frame")
      %1 = "dsp.tanh"(%0) : (tensor<f32>) -> tensor<f32> loc("frame")
      "dspk.write"(%1, %arg1) {map = affine_map<(d0) -> (d0)>} : (tensor<f32>, memref<4xf32>) -> () loc("frame")
      vector.yield loc("frame")
    }) {extents = array<i64: 4>, iterator_types = ["parallel"]} : () -> () loc("frame")
    return loc("frame")
  } loc("frame")
  func.func @main() {
    %0 = memref.get_global @output.0 : memref<4xf32>
    %1 = memref.get_global @input.0 : memref<8xf32>
    %2 = memref.get_global @constant.2 : memref<32xf32>
    %alloc = memref.alloc() {dspk.role = "temporary"} : memref<4xf32>
    %3 = "dspk.view"(%1) {offset = 0 : i64, steps = array<i64>} : (memref<8xf32>) -> memref<8xf32> loc("p")
    %4 = "dspk.view"(%2) {offset = 0 : i64, steps = array<i64>} : (memref<32xf32>) -> memref<4x8xf32> loc("p")
    %5 = "dspk.view"(%alloc) {offset = 0 : i64, steps = array<i64>} : (memref<4xf32>) -> memref<4xf32> loc("p")
    call @product_0(%3, %4, %5) : (memref<8xf32>, memref<4x8xf32>, memref<4xf32>) -> () loc("p")
    %6 = "dspk.view"(%alloc) {offset = 0 : i64, steps = array<i64>} : (memref<4xf32>) -> memref<4xf32> loc("frame")
    %7 = "dspk.view"(%0) {offset = 0 : i64, steps = array<i64>} : (memref<4xf32>) -> memref<4xf32> loc("frame")
    call @map_1(%6, %7) : (memref<4xf32>, memref<4xf32>) -> () loc("frame")
    return
  }
}
// rowcast-dump {"version": 1, "target": "dsp", "options": {"target": "machine.toml"}, "pinned": {"version": 1, "name": "machine", "slots": {"scalar": 2, "memory": 2, "store": 1, "multiply": 1, "alu": 1}, "latencies": {"integer": 1, "multiply": 3, "divide": 16, "float": 4, "vector_multiply": 4, "vector_integer": 1, "permute": 3, "reduce": 8, "estimate": 4, "load": 4}, "dram": {"latency": 100, "bytes_per_cycle": 32}, "dma": {"latency": 100, "bytes_per_cycle": 32, "queue": 16}, "vector_bits": 512, "sram_bytes": 524288, "branch_penalty": 3, "description": "", "clock": "400MHz", "flat_memory": false, "serial": false}, "signature": {"inputs": [{"name": "x", "shape": [1, 8], "dtype": "float32", "storage": "float32", "symbol": "", "scale": null, "zero_point": 0, "sizes": [], "bounds": [], "least": []}], "outputs": [{"name": "frame", "shape": [1, 4], "dtype": "float32", "storage": "float32", "symbol": "", "scale": null, "zero_point": 0, "sizes": [], "bounds": [], "least": []}], "state": [], "layers": [], "traps": [], "entry": "main", "metadata": {"products": [["p", 32, 4, true]], "weight_bytes": 128, "compiled_layers": [], "buffers": [], "operators": [["p", "matmul", "1x4", "fp32"], ["frame", "tanh", "1x4", "fp32"]]}, "models": []}, "passes": ["fast-products", "winograd", "form-kernels"], "stack_bytes": 0, "stage": "", "suffix": "", "facts": {}, "files": {}}
