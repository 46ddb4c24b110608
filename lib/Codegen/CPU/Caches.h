#ifndef DLC_CODEGEN_CPU_CACHES_H
#define DLC_CODEGEN_CPU_CACHES_H

#include <cstdint>

namespace dlc::kernel {

/// What one op may read and write of a slice: a part of a last-level cache.
constexpr int64_t kSliceBytes = int64_t{6} << 20;
/// An op reads one such tensor and writes another.
constexpr int64_t kLargeBytes = kSliceBytes / 2;

} // namespace dlc::kernel

#endif // DLC_CODEGEN_CPU_CACHES_H
