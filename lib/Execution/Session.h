// Lends a runtime context to each call in progress.
#ifndef DLC_EXECUTION_SESSION_H
#define DLC_EXECUTION_SESSION_H

#include "dlc/Execution/Executable.h"
#include "dlc/Runtime/runtime.h"

#include <array>
#include <atomic>

namespace dlc {

class Session {
public:
  explicit Session(const RunSettings &given);
  ~Session();

  /// Calls `use(context)`, and explains the status that it returns.
  template <typename Use> Status withContext(Use use) {
    dlc_context *context = nullptr;
    if (dlc_status status = take(context))
      return {status, dlc_status_text(status)};
    Status status{use(context)};
    if (status.failed())
      status.message = dlc_context_error(context);
    giveBack(context);
    return status;
  }

  /// Its thread count is never 0.
  const RunSettings settings;

private:
  dlc_status take(dlc_context *&context);
  void giveBack(dlc_context *context);

  /// Slots and not a lock, which a fork could leave held for ever.
  std::array<std::atomic<dlc_context *>, 64> idle{};
};

Status openInProcess(const std::shared_ptr<Session> &session,
                     const ModelLocation &location,
                     std::unique_ptr<Executable> &executable);

Status openInChild(const RunSettings &settings, const ModelLocation &location,
                   std::unique_ptr<Executable> &executable);

constexpr int kInterruptMilliseconds = 100;

} // namespace dlc

#endif // DLC_EXECUTION_SESSION_H
