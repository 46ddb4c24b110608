#include "Emit/Embedded.h"

#define DLC_EMBED(name, path)                                                  \
  asm(".pushsection .rodata\n.balign 8\n" #name "Begin:\n.incbin \"" path      \
      "\"\n" #name "End:\n.popsection");                                       \
  extern "C" [[gnu::visibility("hidden")]] const char name##Begin[], name##End[]

DLC_EMBED(dlcX86Entry, DLC_ENTRY_DIR "/entry-x86_64.bc");
DLC_EMBED(dlcArmEntry, DLC_ENTRY_DIR "/entry-aarch64.bc");
DLC_EMBED(dlcRunHeader, DLC_RUN_HEADER);

static llvm::StringRef between(const char *begin, const char *end) {
  return {begin, size_t(end - begin)};
}

llvm::StringRef dlc::emit::entryBitcode(Target::Arch arch) {
  return arch == Target::Arch::X86 ? between(dlcX86EntryBegin, dlcX86EntryEnd)
                                   : between(dlcArmEntryBegin, dlcArmEntryEnd);
}

llvm::StringRef dlc::emit::runHeaderText() {
  return between(dlcRunHeaderBegin, dlcRunHeaderEnd);
}
