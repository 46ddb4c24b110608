// The text of an error, in a fixed buffer so that reporting cannot fail.
#ifndef DLC_RUNTIME_MESSAGE_H
#define DLC_RUNTIME_MESSAGE_H

#include "dlc/Runtime/run.h"

#include <cstdarg>
#include <cstdio>
#include <cstring>

namespace dlc::runtime {

class Message {
public:
  /// Replaces the text, and returns `status` for the caller to pass on.
  [[gnu::format(printf, 3, 4)]] dlc_status fail(dlc_status status,
                                                const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(buffer, sizeof buffer, format, arguments);
    va_end(arguments);
    return status;
  }

  [[gnu::format(printf, 2, 3)]] void append(const char *format, ...) {
    size_t used = strlen(buffer);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(buffer + used, sizeof buffer - used, format, arguments);
    va_end(arguments);
  }

  const char *text() const { return buffer; }

private:
  char buffer[2048] = "";
};

} // namespace dlc::runtime

#endif // DLC_RUNTIME_MESSAGE_H
