// Runs the threads of a kernel, and catches what would go wrong on a GPU.
#ifndef DLC_STANDIN_GRID_H
#define DLC_STANDIN_GRID_H

#include "Kernel.h"

#include <unordered_map>

namespace standin {

/// Its addresses mean nothing to the host, and each allocation is far from the
/// next.
class DeviceMemory {
public:
  static bool holds(uint64_t address) { return address >= kStart; }

  uint64_t allocate(size_t bytes);
  void release(uint64_t address);
  char *at(uint64_t address, size_t bytes);
  bool owns(uint64_t address) const {
    return allocations.contains(address - address % kSpacing);
  }

  size_t usedBytes = 0;
  std::unordered_map<uint64_t, std::vector<char>> allocations;

private:
  static constexpr uint64_t kStart = uint64_t{1} << 62,
                            kSpacing = uint64_t{1} << 36;
};

/// Knows who touched each word since the last barrier, so a race fails whether
/// or not this order of the threads shows it.
class SharedMemory {
public:
  explicit SharedMemory(size_t bytes) : data(bytes), words(bytes / 4) {}

  char *at(uint64_t address, size_t bytes, int thread, bool writes);
  void passBarrier() { ++phase; }
  void startBlock() { blockPhase = ++phase; }

private:
  static constexpr int kSeveral = -1;
  struct Word {
    uint64_t writePhase = 0, readPhase = 0;
    int writer = 0, reader = 0;
  };
  std::vector<char> data;
  std::vector<Word> words;
  uint64_t phase = 0, blockPhase = 0;
};

struct Thread {
  enum State : uint8_t { Running, AtBarrier, AtWarpBarrier, AtShuffle, Ended };
  /// One to shared memory that is under way.
  struct Copy {
    uint64_t to;
    size_t bytes;
    std::array<char, 16> data{};
  };

  uint64_t *registers;
  DeviceMemory *global;
  SharedMemory *shared;
  size_t next = 0;
  State state = Running;
  /// Of a shuffle: what the thread offers, and the lane that it takes from.
  uint64_t offered = 0;
  int sourceLane = 0;
  std::vector<Copy> copies;
};

constexpr int kWarp = 32;

/// Blocks and threads go in a new random order each time.
void runGrid(const Kernel &kernel, unsigned blocks, unsigned threads,
             const std::vector<uint64_t> &arguments, DeviceMemory &memory);

} // namespace standin

#endif // DLC_STANDIN_GRID_H
