// One line on a terminal that shows the stage and the time of a long compile.
#ifndef DLC_TOOLS_PROGRESS_H
#define DLC_TOOLS_PROGRESS_H

#include "dlc/Driver/Compiler.h"

#include <condition_variable>
#include <thread>

namespace dlc {

/// Shows nothing in the first second, or if standard error is no terminal.
class Progress {
public:
  ~Progress() { finish(); }

  void enter(llvm::StringRef stage);
  StageListener listener() {
    return [this](llvm::StringRef stage) { enter(stage); };
  }
  /// Erases the line.
  void finish();

private:
  void show();

  std::mutex mutex;
  std::condition_variable changed;
  std::string current;
  bool isFinished = false;
  std::thread display;
};

} // namespace dlc

#endif // DLC_TOOLS_PROGRESS_H
