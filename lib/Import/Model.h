// An ONNX file in memory, with its functions inlined and its ops checked.
#ifndef DLC_LIB_IMPORT_MODEL_H
#define DLC_LIB_IMPORT_MODEL_H

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/MemoryBuffer.h"

#include <onnx.pb.h>

namespace dlc::importer {

struct Model {
  onnx::ModelProto proto;
  /// The version of the default domain.
  int64_t opset = 0;
  /// The files of external data, by the location that the model gives.
  llvm::StringMap<std::unique_ptr<llvm::MemoryBuffer>> externalData;
};

/// Constants borrow their bytes from the model, and so share it.
std::shared_ptr<const Model>
loadModel(std::unique_ptr<llvm::MemoryBuffer> file);

/// Replaces each call of a local function by the function's nodes. Those of a
/// function whose opset is not the model's get it as `kOpsetAttribute`.
void inlineFunctions(Model &model);

/// Whether an attribute is a note that says nothing about its node's result.
/// ONNX leaves names with two underscores to tools, and `consumed_inputs` is a
/// hint about memory that converters carry over from the first opset.
inline bool isAnnotation(const onnx::AttributeProto &attribute) {
  llvm::StringRef name = attribute.name();
  return name.starts_with("__") || name == "consumed_inputs";
}

constexpr llvm::StringLiteral kOpsetAttribute = "__dlc_opset";

/// Moves each node after those that it reads, in subgraphs too. Refuses a
/// cycle.
void sortNodes(onnx::GraphProto &graph);

/// The highest version of the default domain among `imports`, or 0.
int64_t
defaultOpset(const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>
                 &imports);

/// How many inputs of nodes and outputs of graphs have that name, at any depth.
int64_t countUses(const onnx::GraphProto &graph, llvm::StringRef name);

inline bool isDefaultDomain(llvm::StringRef domain) {
  return domain.empty() || domain == "ai.onnx";
}

/// The value of `key` in the description of an external tensor, or nothing.
llvm::StringRef externalEntry(const onnx::TensorProto &tensor,
                              llvm::StringRef key);

/// A node's name or, where it has none, that of its first output.
const std::string &nodeName(const onnx::NodeProto &node);

} // namespace dlc::importer

#endif // DLC_LIB_IMPORT_MODEL_H
