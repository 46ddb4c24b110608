// NumPy's .npy and .npz files.
#ifndef DLC_RUN_NPY_H
#define DLC_RUN_NPY_H

#include "HostTensor.h"
#include "dlc/Support/OutputSet.h"

namespace dlc {

/// Either byte order and either axis order is read.
llvm::Expected<HostTensor> readNpy(llvm::StringRef path, llvm::StringRef name);
llvm::Expected<std::vector<HostTensor>> readNpz(llvm::StringRef path);

llvm::Error writeNpy(OutputSet &outputs, llvm::StringRef path,
                     const HostTensor &tensor);
llvm::Error writeNpz(OutputSet &outputs, llvm::StringRef path,
                     llvm::ArrayRef<HostTensor> tensors);

} // namespace dlc

#endif // DLC_RUN_NPY_H
