// RUN: dlc-opt %s --split-input-file --verify-diagnostics

// expected-error@+1 {{gives bits as ui32, and other draws as f32 or f64}}
%0 = dlc.random normal number 0 : tensor<4xui32>

// -----

// expected-error@+1 {{needs a batch axis to draw per sample}}
%0 = dlc.random uniform number 0 {per_sample} : tensor<f32>
