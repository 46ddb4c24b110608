// Command lines. LLVM's own parser is global state: it would show LLVM's
// hundreds of options as ours, and the linker resets it.
#ifndef DLC_TOOLS_FLAGS_H
#define DLC_TOOLS_FLAGS_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

#include <functional>
#include <vector>

namespace dlc {

class Flags {
public:
  /// An error says what the value should have been.
  using Handler = std::function<llvm::Error(llvm::StringRef value)>;

  /// `spelling` is `--flag`, `--flag=VALUE`, `--flag VALUE` or
  /// `--flag[=VALUE]`. Either form of a required value is accepted. A flag
  /// without `help` is for dlc's own programs, and may change.
  void add(llvm::StringRef spelling, llvm::StringRef help, Handler handler);
  void add(llvm::StringRef spelling, llvm::StringRef help, bool &isSet);
  void add(llvm::StringRef spelling, llvm::StringRef help, std::string &text);
  void add(llvm::StringRef spelling, llvm::StringRef help, uint64_t &number,
           uint64_t lowest = 0, uint64_t highest = UINT64_MAX);

  /// Returns the arguments that are not flags.
  llvm::Expected<std::vector<std::string>>
  parse(llvm::ArrayRef<char *> arguments) const;

  void printHelp(llvm::raw_ostream &out) const;

private:
  struct Flag {
    llvm::StringRef spelling, help;
    Handler handler;

    llvm::StringRef name() const {
      return spelling.substr(0, spelling.find_first_of("=[ "));
    }
  };
  std::vector<Flag> flags;
};

/// Splits `NAME=VALUE` at its last `=`, since a tensor's name may hold one.
llvm::Expected<std::pair<std::string, llvm::StringRef>>
splitBinding(llvm::StringRef text);

/// Reads sizes that `separator` divides. Empty text gives none.
llvm::Expected<llvm::SmallVector<int64_t>> parseSizes(llvm::StringRef text,
                                                      char separator);

} // namespace dlc

#endif // DLC_TOOLS_FLAGS_H
