// The files that a model consists of, be it a source or a shared object.
#ifndef DLC_DRIVER_MODELFILES_H
#define DLC_DRIVER_MODELFILES_H

#include "dlc/Support/OutputSet.h"

namespace dlc {

bool isSharedObjectFile(llvm::StringRef path);

/// Where the header and the weights of a compiled file lie.
std::string headerBeside(llvm::StringRef compiled);
std::string weightsBeside(llvm::StringRef compiled);

/// Protects the model, with its external data or its weights, from `outputs`.
/// An ONNX file is read for that only if one of `outputPaths` exists.
llvm::Error protectModel(OutputSet &outputs, llvm::StringRef model,
                         llvm::ArrayRef<std::string> outputPaths);

/// Fails if the weights of a shared object, in it or beside it, do not have
/// the hash that it was compiled with.
llvm::Error verifyWeights(llvm::StringRef sharedObject);

} // namespace dlc

#endif // DLC_DRIVER_MODELFILES_H
