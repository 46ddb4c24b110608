#include "Emit/Linker.h"

#include "Emit/EntryModule.h"
#include "dlc/Support/Error.h"
#include "dlc/Support/Files.h"
#include "lld/Common/Driver.h"
#include "llvm/Object/ArchiveWriter.h"
#include "llvm/Support/FileSystem.h"

#include <fcntl.h>
#include <mutex>
#include <thread>
#include <unistd.h>

LLD_HAS_DRIVER(elf)

using namespace llvm;
using namespace dlc;
using namespace dlc::emit;

static std::string pathOf(int descriptor) {
  return formatv("/proc/self/fd/{0}", descriptor);
}

namespace {

/// For lld and the assembler, which read only from paths. No folder lists it,
/// so nothing is left however the process ends.
class NamelessFile {
public:
  NamelessFile() = default;
  NamelessFile(const NamelessFile &) = delete;
  ~NamelessFile() {
    if (descriptor >= 0)
      close(descriptor);
  }

  Error write(FileWriter contents) {
    SmallString<128> name;
    std::error_code failure =
        sys::fs::createTemporaryFile("dlc", "", descriptor, name);
    if (!failure)
      failure = sys::fs::remove(name);
    if (!failure)
      failure = writeToDescriptor(descriptor, contents);
    return failure ? userError("cannot write the temporary file {0}: {1}", name,
                               failure.message())
                   : Error::success();
  }

  std::string path() const { return pathOf(descriptor); }

private:
  int descriptor = -1;
};

} // namespace

/// The assembler copies the bytes in, so they never become LLVM constants.
static Expected<MachineCode> assembleWeights(const ModelPlan &plan) {
  NamelessFile bytes;
  if (Error error = bytes.write(
          [&](raw_ostream &out) { out << toStringRef(plan.weights); }))
    return error;
  Backend backend(plan.options.target);
  std::unique_ptr<Module> module = backend.createModule("weights");
  module->setModuleInlineAsm(
      formatv(".section .rodata.weights,\"a\"\n.balign 64\n.globl {0}\n"
              ".hidden {0}\n{0}:\n.incbin \"{1}\"\n",
              plan.symbol(kWeightsSymbol), bytes.path())
          .str());
  return backend.compile(*module);
}

/// One archive takes one descriptor, however many kernels there are.
static Error writeInputs(const ModelPlan &plan, ArrayRef<MachineCode> objects,
                         NamelessFile &archive) {
  std::vector<NewArchiveMember> members;
  auto add = [&](const MachineCode &object) {
    members.emplace_back(MemoryBufferRef(toStringRef(object.file), "part.o"));
  };
  for_each(objects, add);
  MachineCode weights;
  if (!plan.options.separateWeights) {
    if (Error error = assembleWeights(plan).moveInto(weights))
      return error;
    add(weights);
  }
  return archive.write([&](raw_ostream &out) {
    cantFail(writeArchiveToStream(out, members, SymtabWritingMode::NoSymtab,
                                  object::Archive::K_GNU,
                                  /*Deterministic=*/true, /*Thin=*/false));
  });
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

/// A pipe is the one output for which lld makes no file of its own.
static Expected<std::string> linkToMemory(std::vector<std::string> arguments) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC))
    return userError("linking failed: {0}", errnoAsErrorCode().message());
  append_values(arguments, "-o", pathOf(ends[1]));
  SmallVector<char, 0> linked;
  std::thread reader(
      [&] { cantFail(sys::fs::readNativeFileToEOF(ends[0], linked)); });
  Error error = runLld(arguments);
  close(ends[1]);
  reader.join();
  close(ends[0]);
  if (error)
    return error;
  return toStringRef(linked).str();
}

Expected<std::string> emit::link(const ModelPlan &plan,
                                 ArrayRef<MachineCode> objects, LinkKind kind) {
  NamelessFile archive;
  if (Error error = writeInputs(plan, objects, archive))
    return error;
  std::vector<std::string> arguments = {"ld.lld", "--whole-archive",
                                        archive.path()};
  if (kind == LinkKind::Object)
    arguments.emplace_back("--relocatable");
  else
    append_values(arguments, "--shared", "-Bsymbolic", "--eh-frame-hdr", "-z",
                  "noexecstack", "--entry=" + plan.symbol(kInfoSymbol));
  return linkToMemory(arguments);
}
