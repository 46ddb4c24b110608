// The commands that run what this process cannot.
#ifndef DLC_DRIVER_SERVERS_H
#define DLC_DRIVER_SERVERS_H

#include "llvm/Support/Error.h"

#include <vector>

namespace dlc {

using Command = std::vector<std::string>;

Command referenceServer();

/// Empty if code for that architecture runs in this process.
llvm::Expected<Command> serverFor(bool isAArch64);

} // namespace dlc

#endif // DLC_DRIVER_SERVERS_H
