module {
  func.func @main(%arg0: tensor<4x24xf32> {dsp.name = "x"}) -> (tensor<4x10xf32> {dsp.name = "y"}) {
    %0 = "dsp.constant"() {value = dense_resource<w8eebad88fd7c5af8> : tensor<24x40xf32>} : () -> tensor<24x40xf32> loc("dense1")
    %1 = "dsp.dot_general"(%arg0, %0) {lhs_batching = array<i64>, lhs_contracting = array<i64: 1>, rhs_batching = array<i64>, rhs_contracting = array<i64: 0>} : (tensor<4x24xf32>, tensor<24x40xf32>) -> tensor<4x40xf32> loc("dense1")
    %2 = "dsp.constant"() {value = dense<[-0.254590452, -0.0340624936, 0.0759615153, -0.0361688249, -0.152693704, 0.0326598175, 0.0336686894, -0.0270489398, -0.115979567, -0.0740675181, -0.0313756503, -0.087553285, -0.192017838, -0.0769286826, -0.00617439346, -0.0507060066, -0.00755728409, 0.00836579781, 0.0896575525, 0.220382407, 0.0731778815, -0.14043285, -0.265694499, -0.00944621674, 0.00713884365, -0.116187334, 0.0272032134, -0.0766939595, 0.040266972, -0.0325518176, 0.0397462584, -0.174319521, -0.0438466892, -0.0148596009, -0.142487466, 0.188233823, -0.0540773422, 0.138997167, -0.066434212, -0.0229971148]> : tensor<40xf32>} : () -> tensor<40xf32> loc("dense1")
    %3 = "dsp.broadcast_in_dim"(%2) {dimensions = array<i64: 1>} : (tensor<40xf32>) -> tensor<4x40xf32> loc("dense1")
    %4 = "dsp.add"(%1, %3) : (tensor<4x40xf32>, tensor<4x40xf32>) -> tensor<4x40xf32> loc("dense1")
    %5 = "dsp.constant"() {value = dense<0.000000e+00> : tensor<4x40xf32>} : () -> tensor<4x40xf32> loc("relu1")
    %6 = "dsp.maximum"(%4, %5) : (tensor<4x40xf32>, tensor<4x40xf32>) -> tensor<4x40xf32> loc("relu1")
    %7 = "dsp.constant"() {value = dense_resource<wb2897860842cbda4> : tensor<40x10xf32>} : () -> tensor<40x10xf32> loc("dense2")
    %8 = "dsp.dot_general"(%6, %7) {lhs_batching = array<i64>, lhs_contracting = array<i64: 1>, rhs_batching = array<i64>, rhs_contracting = array<i64: 0>} : (tensor<4x40xf32>, tensor<40x10xf32>) -> tensor<4x10xf32> loc("dense2")
    %9 = "dsp.constant"() {value = dense<[-0.0776190311, -0.160931349, 0.0932905227, 0.0271128435, 0.0494499728, 0.145247489, 0.066862464, 0.0584562756, 0.0749273896, -0.106457181]> : tensor<10xf32>} : () -> tensor<10xf32> loc("dense2")
    %10 = "dsp.broadcast_in_dim"(%9) {dimensions = array<i64: 1>} : (tensor<10xf32>) -> tensor<4x10xf32> loc("dense2")
    %11 = "dsp.add"(%8, %10) : (tensor<4x10xf32>, tensor<4x10xf32>) -> tensor<4x10xf32> loc("dense2")
    %12 = "dsp.reduce"(%11) {dimensions = array<i64: 1>, kind = "maximum"} : (tensor<4x10xf32>) -> tensor<4xf32> loc("y")
    %13 = "dsp.reshape"(%12) : (tensor<4xf32>) -> tensor<4x1xf32> loc("y")
    %14 = "dsp.broadcast_in_dim"(%13) {dimensions = array<i64: 0, 1>} : (tensor<4x1xf32>) -> tensor<4x10xf32> loc("y")
    %15 = "dsp.subtract"(%11, %14) : (tensor<4x10xf32>, tensor<4x10xf32>) -> tensor<4x10xf32> loc("y")
    %16 = "dsp.exponential"(%15) : (tensor<4x10xf32>) -> tensor<4x10xf32> loc("y")
    %17 = "dsp.reduce"(%16) {dimensions = array<i64: 1>, kind = "add"} : (tensor<4x10xf32>) -> tensor<4xf32> loc("y")
    %18 = "dsp.reshape"(%17) : (tensor<4xf32>) -> tensor<4x1xf32> loc("y")
    %19 = "dsp.constant"() {value = dense<1.000000e+00> : tensor<4x1xf32>} : () -> tensor<4x1xf32> loc("y")
    %20 = "dsp.divide"(%19, %18) : (tensor<4x1xf32>, tensor<4x1xf32>) -> tensor<4x1xf32> loc("y")
    %21 = "dsp.broadcast_in_dim"(%20) {dimensions = array<i64: 0, 1>} : (tensor<4x1xf32>) -> tensor<4x10xf32> loc("y")
    %22 = "dsp.multiply"(%16, %21) : (tensor<4x10xf32>, tensor<4x10xf32>) -> tensor<4x10xf32> loc("y")
    return %22 : tensor<4x10xf32>
  }
}
