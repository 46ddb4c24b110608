#include "Servers.h"

#include "dlc/Driver/CachedSource.h"
#include "dlc/Support/Error.h"
#include "dlc/Support/Files.h"
#include "llvm/BinaryFormat/ELF.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"

using namespace llvm;

namespace dlc {

#ifdef __aarch64__
constexpr bool kIsArmHost = true;
#else
constexpr bool kIsArmHost = false;
#endif

/// The build tree, an installation and the wheel all have this layout.
static std::string installed(StringRef relative) {
  std::string tool = sys::fs::getMainExecutable(nullptr, nullptr);
  return (sys::path::parent_path(sys::path::parent_path(tool)) + "/" + relative)
      .str();
}

Command referenceServer() { return {installed("bin/dlc-run"), "--serve"}; }

Expected<Command> serverFor(bool isAArch64) {
  // On an Arm host, naming a CPU to emulate is the way to ask for emulation.
  if (!isAArch64 || (kIsArmHost && !getenv("QEMU_CPU")))
    return Command{};
  std::string server = installed("lib/dlc/aarch64/dlc-serve");
  if (!sys::fs::can_execute(server))
    return userError("cannot run AArch64 code: dlc was built without {0}, "
                     "which takes `apt install g++-aarch64-linux-gnu`",
                     server);
  auto emulator = sys::findProgramByName("qemu-aarch64");
  if (!emulator)
    return userError("cannot run AArch64 code without qemu-aarch64: `apt "
                     "install qemu-user libc6-arm64-cross` provides it");
  if (kIsArmHost || getenv("QEMU_LD_PREFIX"))
    return Command{*emulator, server};
  return Command{*emulator, "-L", "/usr/aarch64-linux-gnu", server};
}

Expected<ModelLocation> locateSharedObject(StringRef path) {
  auto file = readFile(path);
  if (!file)
    return file.takeError();
  // Anything else that is wrong with the file is for the loader to say.
  StringRef bytes = (*file)->getBuffer();
  bool isAArch64 = bytes.size() >= sizeof(ELF::Elf64_Ehdr) &&
                   bytes.starts_with(ELF::ElfMagic) &&
                   support::endian::read16le(
                       bytes.data() + offsetof(ELF::Elf64_Ehdr, e_machine)) ==
                       ELF::EM_AARCH64;
  Expected<Command> server = serverFor(isAArch64);
  if (!server)
    return server.takeError();
  return ModelLocation{path.str(), "", *server};
}

} // namespace dlc
