module attributes {dlc.version = 1 : i64} {
  func.func @main(%image: tensor<2x3x12x12xf32> {dlc.name = "image"},
                  %filter: tensor<32x3x3x3xf32> {dlc.name = "filter"},
                  %mix: tensor<32x1x3x3xf32> {dlc.name = "mix"},
                  %gain: tensor<32x1x1xf32> {dlc.name = "gain"},
                  %rows: tensor<1x3xi64> {dlc.name = "rows"})
      -> (tensor<2x4xf32> {dlc.name = "classes"}, tensor<1x4x32xf32> {dlc.name = "features"}) {
    %conv = dlc.conv %image, %filter pads [1, 1, 1, 1] : (tensor<2x3x12x12xf32>, tensor<32x3x3x3xf32>) -> tensor<2x32x12x12xf32> loc("conv")
    %tanh = dlc.tanh %conv : tensor<2x32x12x12xf32> loc("tanh")
    %wide = dlc.mul %mix, %gain : (tensor<32x1x3x3xf32>, tensor<32x1x1xf32>) -> tensor<32x32x3x3xf32> loc("weights")
    %deep = dlc.conv %tanh, %wide pads [1, 1, 1, 1] : (tensor<2x32x12x12xf32>, tensor<32x32x3x3xf32>) -> tensor<2x32x12x12xf32> loc("deep")
    %pool = dlc.max_pool %deep kernel [2, 2] strides [2, 2] : tensor<2x32x12x12xf32> -> tensor<2x32x6x6xf32> loc("pool")
    %mean = dlc.reduce mean %pool [2, 3] : tensor<2x32x6x6xf32> -> tensor<2x32xf32> loc("mean")
    %both = dlc.concat %mean, %mean axis 0 : (tensor<2x32xf32>, tensor<2x32xf32>) -> tensor<4x32xf32> loc("both")
    %dense = dlc.constant dense<[[0.5, -0.25, 0.125, 1.0], [-1.5, 0.75, 0.3, 0.1], [0.2, 0.9, -0.7, 0.4]]> : tensor<3x4xf32> loc("dense")
    %few = dlc.slice %mean starts [0, 1] sizes [2, 3] steps [1, 9] : tensor<2x32xf32> -> tensor<2x3xf32> loc("few")
    %logits = dlc.gemm %few, %dense : (tensor<2x3xf32>, tensor<3x4xf32>) -> tensor<2x4xf32> loc("logits")
    %classes = dlc.softmax %logits axis 1 : tensor<2x4xf32> loc("classes")
    %base = dlc.reshape %both : tensor<4x32xf32> -> tensor<1x4x32xf32> loc("base")
    %column = dlc.reshape %rows : tensor<1x3xi64> -> tensor<1x3x1xi64> loc("column")
    %picked = dlc.gather %base[%column] axis 1 : (tensor<1x4x32xf32>, tensor<1x3x1xi64>) -> tensor<1x3x32xf32> loc("picked")
    %features = dlc.scatter_rows add %base[%rows], %picked : (tensor<1x4x32xf32>, tensor<1x3xi64>, tensor<1x3x32xf32>) -> tensor<1x4x32xf32> loc("features")
    return %classes, %features : tensor<2x4xf32>, tensor<1x4x32xf32>
  }
}
