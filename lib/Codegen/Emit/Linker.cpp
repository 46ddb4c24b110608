#include "Emit/Linker.h"

#include "Emit/EntryModule.h"
#include "dlc/Support/Error.h"
#include "dlc/Support/Files.h"
#include "lld/Common/Driver.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"

#include <mutex>

LLD_HAS_DRIVER(elf)

using namespace llvm;
using namespace dlc;
using namespace dlc::emit;

static Error writeBytes(StringRef path, ArrayRef<char> bytes) {
  return writeFile(path, [&](raw_ostream &out) { out << toStringRef(bytes); });
}

/// The assembler copies the bytes in, so they never become LLVM constants.
static MachineCode assembleWeights(const ModelPlan &plan, StringRef bytesPath) {
  std::string assembly, symbol = plan.symbol(kWeightsSymbol);
  raw_string_ostream out(assembly);
  out << formatv(".section .rodata.weights,\"a\"\n.balign 64\n.globl {0}\n"
                 ".hidden {0}\n{0}:\n.incbin \"",
                 symbol);
  out.write_escaped(bytesPath) << "\"\n";
  Backend backend(plan.options.target);
  std::unique_ptr<Module> module = backend.createModule("weights");
  module->setModuleInlineAsm(assembly);
  return backend.compile(*module);
}

static Error runLld(ArrayRef<std::string> arguments) {
  // lld keeps its state in globals.
  static std::mutex mutex;
  std::scoped_lock lock(mutex);
  std::string messages;
  raw_string_ostream stream(messages);
  auto argv = map_to_vector(arguments, [](auto &text) { return text.c_str(); });
  if (lld::lldMain(argv, stream, stream, {{lld::Gnu, &lld::elf::link}}).retCode)
    return userError("linking failed: {0}", StringRef(messages).trim());
  return Error::success();
}

Error emit::link(const ModelPlan &plan, ArrayRef<MachineCode> objects,
                 LinkKind kind, StringRef path) {
  std::string folder;
  if (Error error = makeTemporaryFolder().moveInto(folder))
    return error;
  scope_exit cleanUp(
      [&] { std::ignore = sys::fs::remove_directories(folder); });
  auto temporary = [&](const Twine &name) {
    return (folder + "/" + name).str();
  };

  // A mapped output would die of a signal when the disk is full.
  std::vector<std::string> arguments = {"ld.lld", "--no-mmap-output-file", "-o",
                                        temporary("model")};
  if (kind == LinkKind::Object)
    arguments.emplace_back("--relocatable");
  else
    append_values(arguments, "--shared", "-Bsymbolic", "--eh-frame-hdr", "-z",
                  "noexecstack", "--entry=" + plan.symbol(kInfoSymbol));
  auto add = [&](const MachineCode &object) {
    arguments.push_back(temporary(Twine(arguments.size()) + ".o"));
    return writeBytes(arguments.back(), object.file);
  };
  for (const MachineCode &object : objects)
    if (Error error = add(object))
      return error;
  if (!plan.options.separateWeights) {
    if (Error error = writeBytes(temporary("weights"), plan.weights))
      return error;
    if (Error error = add(assembleWeights(plan, temporary("weights"))))
      return error;
  }
  if (Error error = runLld(arguments))
    return error;
  auto linked = readFile(temporary("model"));
  if (!linked)
    return linked.takeError();
  return writeFile(path,
                   [&](raw_ostream &out) { out << (*linked)->getBuffer(); });
}
