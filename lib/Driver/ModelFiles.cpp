#include "dlc/Driver/ModelFiles.h"

#include "dlc/Driver/Compiler.h"
#include "dlc/Import/Onnx.h"
#include "dlc/Support/Error.h"
#include "llvm/Object/ELF.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/xxhash.h"

using namespace llvm;

namespace dlc {
namespace {

std::string withExtension(StringRef path, StringRef extension) {
  SmallString<128> changed(path);
  sys::path::replace_extension(changed, extension);
  return changed.str().str();
}

struct StoredWeights {
  dlc_weights_header header;
  /// From their start to the end of the file, if they lie in the shared object.
  std::optional<StringRef> embedded;
};

/// Read from the file, since the model may be for another CPU than this one.
Expected<StoredWeights> findWeights(StringRef file) {
  auto elf = object::ELF64LEFile::create(file);
  if (!elf)
    return elf.takeError();
  auto bytesFrom = [&](uint64_t address) -> Expected<StringRef> {
    auto start = elf->toMappedAddr(address);
    if (!start)
      return start.takeError();
    return file.substr(*start - elf->base());
  };
  uint64_t infoAddress = elf->getHeader().e_entry;
  Expected<StringRef> info = bytesFrom(infoAddress);
  if (!info)
    return info.takeError();
  StoredWeights weights{};
  StringRef header = info->substr(offsetof(dlc_model_info, weights_header),
                                  sizeof weights.header);
  memcpy(&weights.header, header.data(), header.size());

  // A pointer that is not null has its value in a relocation.
  auto sections = elf->sections();
  if (!sections)
    return sections.takeError();
  for (const auto &section : *sections) {
    if (section.sh_type != ELF::SHT_RELA)
      continue;
    auto relocations = elf->relas(section);
    if (!relocations)
      return relocations.takeError();
    for (const auto &relocation : *relocations)
      if (relocation.r_offset ==
          infoAddress + offsetof(dlc_model_info, weights))
        if (Error error =
                bytesFrom(relocation.r_addend).moveInto(weights.embedded))
          return error;
  }
  return weights;
}

Error verifyHash(StringRef bytes, const dlc_weights_header &header,
                 StringRef path) {
  XXH128_hash_t hash =
      xxh3_128bits(arrayRefFromStringRef(bytes.take_front(header.bytes)));
  if (hash.low64 != header.hash[0] || hash.high64 != header.hash[1])
    return userError("{0} is damaged: its weights do not have the hash that "
                     "they were compiled with",
                     path);
  return Error::success();
}

} // namespace

bool isSharedObjectFile(StringRef path) { return hasExtension(path, ".so"); }

std::string headerBeside(StringRef compiled) {
  return withExtension(compiled, "h");
}

std::string weightsBeside(StringRef compiled) {
  return withExtension(compiled, "weights");
}

Error protectModel(OutputSet &outputs, StringRef model,
                   ArrayRef<std::string> outputPaths) {
  outputs.protect(model, "the model");
  if (isSharedObjectFile(model)) {
    outputs.protect(weightsBeside(model), "the model's weights");
    return Error::success();
  }
  // A pipe can be read only once.
  auto isFile = [](StringRef path) { return sys::fs::is_regular_file(path); };
  if (isMlirFile(model) || !isFile(model) || none_of(outputPaths, isFile))
    return Error::success();
  std::unique_ptr<mlir::MLIRContext> context = createContext();
  Expected<OnnxSignature> signature = readOnnxSignature(*context, model);
  if (!signature)
    return signature.takeError();
  for (const std::string &file : signature->externalFiles)
    outputs.protect(file, "the model's external data");
  return Error::success();
}

Error verifyWeights(StringRef sharedObject) {
  auto file = readFile(sharedObject);
  if (!file)
    return file.takeError();
  Expected<StoredWeights> weights = findWeights((*file)->getBuffer());
  if (!weights)
    return userError("{0} is damaged: {1}", sharedObject,
                     toString(weights.takeError()));
  if (weights->embedded)
    return verifyHash(*weights->embedded, weights->header, sharedObject);
  std::string path = weightsBeside(sharedObject);
  auto beside = readFile(path);
  if (!beside)
    return beside.takeError();
  return verifyHash((*beside)->getBuffer().substr(DLC_WEIGHTS_OFFSET),
                    weights->header, path);
}

} // namespace dlc
