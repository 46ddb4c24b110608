#include "Progress.h"

namespace dlc {

constexpr char kEraseLine[] = "\r\033[K";

void Progress::enter(llvm::StringRef stage) {
  std::lock_guard lock(mutex);
  current = stage;
  if (!display.joinable() && llvm::errs().is_displayed())
    display = std::thread([this] { show(); });
}

void Progress::show() {
  std::unique_lock lock(mutex);
  int seconds = 0;
  while (!changed.wait_for(lock, std::chrono::seconds(1),
                           [this] { return isFinished; }))
    llvm::errs() << kEraseLine << "dlc: " << current << " (" << ++seconds
                 << " s)";
  if (seconds)
    llvm::errs() << kEraseLine;
}

void Progress::finish() {
  {
    std::lock_guard lock(mutex);
    isFinished = true;
  }
  changed.notify_one();
  if (display.joinable())
    display.join();
}

} // namespace dlc
