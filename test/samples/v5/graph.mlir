!s = tensor<f32>
!x = tensor<2x4xf32>
!w = tensor<4x3xi4>

module attributes {dlc.version = 5 : i64} {
  func.func @main(%x: tensor<2x4xf16> {dlc.name = "x"})
      -> (tensor<2x3xf8E4M3FN> {dlc.name = "y"}) {
    %scale = dlc.constant dense<0.25> : !s
    %zero = dlc.constant dense<9> : tensor<ui8>
    %centre = dlc.constant dense<0> : tensor<i4>
    %w = dlc.constant dense<[[1, -8, 7], [2, 0, -1], [-3, 5, 4], [6, -2, 3]]> : !w
    %wide = dlc.cast %x : tensor<2x4xf16> -> !x
    %levels = dlc.quantize %wide, %scale, %zero : (!x, !s, tensor<ui8>) -> tensor<2x4xui8>
    %a = dlc.dequantize %levels, %scale, %zero : (tensor<2x4xui8>, !s, tensor<ui8>) -> !x
    %b = dlc.dequantize %w, %scale, %centre : (!w, !s, tensor<i4>) -> tensor<4x3xf32>
    %product = dlc.gemm %a, %b : (!x, tensor<4x3xf32>) -> tensor<2x3xf32>
    %y = dlc.cast %product : tensor<2x3xf32> -> tensor<2x3xf8E4M3FN>
    return %y : tensor<2x3xf8E4M3FN>
  }
}
