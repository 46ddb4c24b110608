#include "Flags.h"

#include "dlc/Support/Error.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"

using namespace llvm;

namespace dlc {

void Flags::add(StringRef spelling, StringRef help, Handler handler) {
  flags.push_back({spelling, help, std::move(handler)});
}

void Flags::add(StringRef spelling, StringRef help, bool &isSet) {
  add(spelling, help, [&isSet](StringRef) {
    isSet = true;
    return Error::success();
  });
}

void Flags::add(StringRef spelling, StringRef help, std::string &text) {
  add(spelling, help, [&text](StringRef value) -> Error {
    text = value;
    return value.empty() ? userError("expected a value") : Error::success();
  });
}

void Flags::add(StringRef spelling, StringRef help, uint64_t &number,
                uint64_t lowest, uint64_t highest) {
  add(spelling, help, [=, &number](StringRef value) -> Error {
    if (value.getAsInteger(10, number) || number < lowest || number > highest)
      return userError("expected a whole number from {0} to {1}", lowest,
                       highest);
    return Error::success();
  });
}

Expected<std::vector<std::string>>
Flags::parse(ArrayRef<char *> arguments) const {
  std::vector<std::string> rest;
  while (!arguments.empty()) {
    StringRef argument = arguments.consume_front();
    if (argument == "--") {
      append_range(rest, std::exchange(arguments, {}));
      continue;
    }
    if (!argument.starts_with("-") || argument == "-") {
      rest.push_back(argument.str());
      continue;
    }
    auto [name, value] = argument.split('=');
    auto flag = find_if(flags, [&](auto &f) { return f.name() == name; });
    if (flag == flags.end())
      return userError("unknown option {0}; --help lists the options", name);
    StringRef placeholder = flag->spelling.drop_front(name.size());
    if (placeholder.empty() && name != argument)
      return userError("{0} takes no value", name);
    if (!placeholder.empty() && placeholder[0] != '[' && name == argument) {
      if (arguments.empty())
        return userError("{0} needs a value: {1}", name, flag->spelling);
      value = arguments.consume_front();
    }
    if (Error error = flag->handler(value))
      return userError("{0} '{1}': {2}", name, value,
                       toString(std::move(error)));
  }
  return rest;
}

void Flags::printHelp(raw_ostream &out) const {
  constexpr unsigned kColumn = 28;
  for (const Flag &flag : flags) {
    StringRef left = flag.spelling;
    if (!flag.help.empty())
      for (StringRef line : split(flag.help, '\n'))
        out << "  " << left_justify(std::exchange(left, ""), kColumn) << line
            << '\n';
  }
}

Expected<std::pair<std::string, StringRef>> splitBinding(StringRef text) {
  if (!text.contains('='))
    return userError("expected a name, '=' and a value");
  auto [name, value] = text.rsplit('=');
  return std::pair(name.str(), value);
}

Expected<SmallVector<int64_t>> parseSizes(StringRef text, char separator) {
  SmallVector<StringRef> parts;
  if (!text.empty())
    text.split(parts, separator);
  SmallVector<int64_t> sizes;
  for (StringRef part : parts)
    if (part.getAsInteger(10, sizes.emplace_back()) || sizes.back() < 0)
      return userError("expected sizes like 1{0}8{0}32", separator);
  return sizes;
}

} // namespace dlc
