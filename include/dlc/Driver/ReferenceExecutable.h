// The reference interpreter behind the calling interface of compiled models.
#ifndef DLC_DRIVER_REFERENCEEXECUTABLE_H
#define DLC_DRIVER_REFERENCEEXECUTABLE_H

#include "dlc/Execution/Executable.h"

namespace dlc {

/// Opens the pinned graph at `path`. Each op but the constants is one launch.
Status openReference(const std::string &path, const RunSettings &settings,
                     std::unique_ptr<Executable> &executable);

} // namespace dlc

#endif // DLC_DRIVER_REFERENCEEXECUTABLE_H
