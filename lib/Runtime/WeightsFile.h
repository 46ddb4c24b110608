// Weights files in memory. The models of a process that name one file share one
// mapping of it.
#ifndef DLC_RUNTIME_WEIGHTSFILE_H
#define DLC_RUNTIME_WEIGHTSFILE_H

#include "Mapping.h"

#include <sys/stat.h>

namespace dlc::runtime {

class WeightsFile {
public:
  /// The first `bytes` of an open file. Null, with `errno` set, on a failure.
  static WeightsFile *share(int descriptor, const struct stat &status,
                            size_t bytes);
  /// The last user unmaps it.
  static void release(WeightsFile *file);

  const char *data() const { return mapping.data(); }

private:
  Mapping mapping;
  /// No other file can have these while this one is mapped.
  dev_t device = 0;
  ino_t inode = 0;
  int users = 0;
  WeightsFile *next = nullptr;
};

} // namespace dlc::runtime

#endif // DLC_RUNTIME_WEIGHTSFILE_H
