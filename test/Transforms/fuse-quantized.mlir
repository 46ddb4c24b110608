// RUN: dlc-opt %s --dlc-fuse-quantized | FileCheck %s

!s = tensor<f32>
!z = tensor<ui8>
!levels = tensor<2x4xui8>
!values = tensor<2x4xf32>

// CHECK-LABEL: func @product_bias_and_relu(
// CHECK:         %[[SUMS:.*]] = dlc.gemm %arg0, %arg1 : {{.*}} -> tensor<2x4xi32>
// CHECK:         %[[BIASED:.*]] = dlc.add %[[SUMS]]
// CHECK:         %[[SCALED:.*]] = dlc.dequantize %[[BIASED]]
// CHECK:         %[[LEVELS:.*]] = dlc.quantize %[[SCALED]]
// CHECK:         dlc.max %[[LEVELS]], {{.*}} -> tensor<2x4xui8>
func.func @product_bias_and_relu(%x: !levels, %w: tensor<4x4xi8>) -> !levels {
  %scale = dlc.constant dense<0.5> : !s
  %squared = dlc.constant dense<0.25> : !s
  %zero = dlc.constant dense<0> : !z
  %signed = dlc.constant dense<0> : tensor<i8>
  %wide = dlc.constant dense<0> : tensor<i32>
  %steps = dlc.constant dense<[1, 2, 3, 4]> : tensor<4xi32>
  %a = dlc.dequantize %x, %scale, %zero : (!levels, !s, !z) -> !values
  %b = dlc.dequantize %w, %scale, %signed : (tensor<4x4xi8>, !s, tensor<i8>) -> tensor<4x4xf32>
  %bias = dlc.dequantize %steps, %squared, %wide : (tensor<4xi32>, !s, tensor<i32>) -> tensor<4xf32>
  %product = dlc.gemm %a, %b : (!values, tensor<4x4xf32>) -> !values
  %sum = dlc.add %product, %bias : (!values, tensor<4xf32>) -> !values
  %positive = dlc.relu %sum : !values
  %y = dlc.quantize %positive, %scale, %zero : (!values, !s, !z) -> !levels
  return %y : !levels
}

// CHECK-LABEL: func @moves_keep_the_levels(
// CHECK-NEXT:    %[[Y:.*]] = dlc.transpose %arg0
// CHECK-NEXT:    return %[[Y]]
func.func @moves_keep_the_levels(%x: !levels) -> tensor<4x2xui8> {
  %scale = dlc.constant dense<0.5> : !s
  %zero = dlc.constant dense<7> : !z
  %a = dlc.dequantize %x, %scale, %zero : (!levels, !s, !z) -> !values
  %b = dlc.transpose %a [1, 0] : !values -> tensor<4x2xf32>
  %y = dlc.quantize %b, %scale, %zero : (tensor<4x2xf32>, !s, !z) -> tensor<4x2xui8>
  return %y : tensor<4x2xui8>
}

// CHECK-LABEL: func @a_scale_along_the_sum_stays_a_float_product(
// CHECK:         dlc.gemm {{.*}} -> tensor<2x2xf32>
func.func @a_scale_along_the_sum_stays_a_float_product(%x: !levels, %scales: tensor<4xf32>,
                                                       %zero: !z) -> tensor<2x2xf32> {
  %a = dlc.dequantize %x, %scales, %zero : (!levels, tensor<4xf32>, !z) -> !values
  %y = dlc.gemm %a, %a {transpose_rhs} : (!values, !values) -> tensor<2x2xf32>
  return %y : tensor<2x2xf32>
}
