// Weights on a GPU. Models with equal weights, such as the shapes of one
// network, share one copy.
#ifndef DLC_RUNTIME_CUDA_WEIGHTS_H
#define DLC_RUNTIME_CUDA_WEIGHTS_H

#include "Cuda/Device.h"

namespace dlc::runtime::cuda {

/// Uploads `bytes` through `stream` unless the device has them, and returns
/// when they are there. The answer is 0 if there are none, or after a failure.
Address shareWeights(DeviceCalls &call, int device,
                     const dlc_weights_header &header, const void *bytes,
                     Stream stream);

/// The last user frees them.
void releaseWeights(Cleanup &cleanUp, Address weights);

} // namespace dlc::runtime::cuda

#endif // DLC_RUNTIME_CUDA_WEIGHTS_H
