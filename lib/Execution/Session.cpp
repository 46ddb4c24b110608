#include "Session.h"

namespace dlc {

Session::Session(const RunSettings &given)
    : settings{given.threads ? given.threads : dlc_default_threads(),
               given.checked, given.memoryLimit, given.device} {}

Session::~Session() {
  for (auto &slot : idle)
    dlc_context_destroy(slot);
}

dlc_status Session::take(dlc_context *&context) {
  for (auto &slot : idle)
    if (slot.load(std::memory_order_relaxed) &&
        (context = slot.exchange(nullptr)))
      return DLC_OK;
  dlc_context_options options{sizeof options,       nullptr,
                              settings.threads,     settings.checked,
                              settings.memoryLimit, settings.device};
  return dlc_context_create(&options, &context);
}

void Session::giveBack(dlc_context *context) {
  for (auto &slot : idle)
    if (dlc_context *empty = nullptr;
        slot.compare_exchange_strong(empty, context))
      return;
  dlc_context_destroy(context);
}

std::shared_ptr<Session> createSession(const RunSettings &settings) {
  return std::make_shared<Session>(settings);
}

Status DeviceSpan::allocate(const std::shared_ptr<Session> &session,
                            uint64_t bytes, DeviceSpan &span) {
  dlc_device_memory *memory = nullptr;
  Status status = session->withContext([&](dlc_context *context) {
    return dlc_device_memory_create(context, bytes, &memory);
  });
  std::shared_ptr<dlc_device_memory> owner(memory, dlc_device_memory_destroy);
  span = {session,
          {owner, static_cast<char *>(dlc_device_memory_address(memory))},
          bytes};
  return status;
}

Status DeviceSpan::copyFrom(const void *source) const {
  return session->withContext([&](dlc_context *context) {
    return dlc_device_copy(context, start.get(), source, bytes);
  });
}

Status DeviceSpan::copyTo(void *target) const {
  return session->withContext([&](dlc_context *context) {
    return dlc_device_copy(context, target, start.get(), bytes);
  });
}

Status openExecutable(const std::shared_ptr<Session> &session,
                      const ModelLocation &location,
                      std::unique_ptr<Executable> &executable) {
  return location.server.empty()
             ? openInProcess(session, location, executable)
             : openInChild(session->settings, location, executable);
}

} // namespace dlc
