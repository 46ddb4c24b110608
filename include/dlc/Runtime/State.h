// How a compiled model names the state that `--state` ties. Not installed.
#ifndef DLC_RUNTIME_STATE_H
#define DLC_RUNTIME_STATE_H

#include <string_view>

namespace dlc {

/// The last inputs are `state:NAME`. The last outputs are `next:NAME`, in the
/// same order, and update them.
inline constexpr std::string_view kStatePrefix = "state:",
                                  kNextPrefix = "next:";

/// How many of the last inputs and outputs are state. Any name is a user's to
/// give, so they must also match and `updates(output, input)` must hold.
template <typename InputName, typename OutputName, typename Updates>
size_t countState(size_t inputs, size_t outputs, InputName inputName,
                  OutputName outputName, Updates updates) {
  size_t count = 0;
  for (; inputs-- > 0 && outputs-- > 0; ++count)
    if (!std::string_view(inputName(inputs)).starts_with(kStatePrefix) ||
        !std::string_view(outputName(outputs)).starts_with(kNextPrefix) ||
        !updates(outputs, inputs))
      break;
  return count;
}

} // namespace dlc

#endif // DLC_RUNTIME_STATE_H
