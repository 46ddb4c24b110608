// NumPy's .npy and .npz files.
#ifndef DLC_RUN_NPY_H
#define DLC_RUN_NPY_H

#include "HostTensor.h"
#include "llvm/Support/Error.h"

namespace dlc {

/// Either byte order and either axis order is read.
llvm::Expected<HostTensor> readNpy(llvm::StringRef path, llvm::StringRef name);
llvm::Expected<std::vector<HostTensor>> readNpz(llvm::StringRef path);

/// Both replace `path` atomically.
llvm::Error writeNpy(llvm::StringRef path, const HostTensor &tensor);
llvm::Error writeNpz(llvm::StringRef path, llvm::ArrayRef<HostTensor> tensors);

} // namespace dlc

#endif // DLC_RUN_NPY_H
