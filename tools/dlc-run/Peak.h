// The most arithmetic that this machine can do.
#ifndef DLC_RUN_PEAK_H
#define DLC_RUN_PEAK_H

namespace dlc {

/// Float32 operations per second, of `threads` threads that do nothing but
/// fused multiply-adds on AVX-512, AVX2 or NEON registers.
double measurePeakFlops(int threads, bool useAvx512);

} // namespace dlc

#endif // DLC_RUN_PEAK_H
