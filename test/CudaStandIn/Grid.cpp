#include "Grid.h"

#include <algorithm>
#include <cfenv>
#include <numeric>
#include <random>
#include <span>

namespace standin {

uint64_t DeviceMemory::allocate(size_t bytes) {
  static uint64_t next = kStart;
  usedBytes += bytes;
  allocations[next += kSpacing].assign(bytes, char(0xff));
  return next;
}

void DeviceMemory::release(uint64_t address) {
  usedBytes -= allocations.at(address).size();
  allocations.erase(address);
}

char *DeviceMemory::at(uint64_t address, size_t bytes) {
  uint64_t offset = address % kSpacing;
  auto found = allocations.find(address - offset);
  if (found == allocations.end() || offset + bytes > found->second.size())
    throw Failure{kIllegalAddress, "an access outside every allocation"};
  return found->second.data() + offset;
}

char *SharedMemory::at(uint64_t address, size_t bytes, int thread,
                       bool writes) {
  if (address >= data.size() || address + bytes > data.size())
    throw Failure{kIllegalAddress, "an access outside shared memory"};
  for (size_t i = address / 4; i < (address + bytes + 3) / 4; ++i) {
    Word &word = words.at(i);
    bool othersRead = word.readPhase == phase && word.reader != thread;
    if ((word.writePhase == phase && word.writer != thread) ||
        (writes && othersRead))
      throw Failure{kLaunchFailed, "a race on shared memory"};
    if (writes) {
      word.writePhase = phase;
      word.writer = thread;
    } else if (word.writePhase < blockPhase) {
      throw Failure{kLaunchFailed, "a race, or a read of unset shared memory"};
    } else {
      word.readPhase = phase;
      word.reader = othersRead ? kSeveral : thread;
    }
  }
  return &data[address];
}

namespace {

std::vector<unsigned> shuffled(unsigned count) {
  static std::minstd_rand random;
  std::vector<unsigned> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, random);
  return order;
}

void runUntilItWaits(const Kernel &kernel, Thread &thread) {
  while (thread.state == Thread::Running) {
    const Instruction &instruction = kernel.code[thread.next++];
    if (bool(thread.registers[instruction.guard] & 1) == instruction.guardValue)
      instruction.execute(instruction, thread);
  }
}

bool finishShuffles(const Kernel &kernel, std::vector<Thread> &threads) {
  std::vector<Thread *> waiting;
  for (size_t i = 0; i < threads.size(); ++i) {
    Thread &thread = threads[i];
    if (thread.state != Thread::AtShuffle)
      continue;
    size_t source = i - i % kWarp + thread.sourceLane;
    if (source >= threads.size() || threads[source].state != Thread::AtShuffle)
      throw Failure{kLaunchFailed, "a shuffle from a lane that takes no part"};
    thread.registers[kernel.code[thread.next - 1].operands[0]] =
        threads[source].offered;
    waiting.push_back(&thread);
  }
  for (Thread *thread : waiting)
    thread->state = Thread::Running;
  return !waiting.empty();
}

bool finishWarpBarriers(std::vector<Thread> &threads) {
  bool hasPassed = false;
  for (size_t first = 0; first < threads.size(); first += kWarp) {
    auto warp = std::span(threads).subspan(
        first, std::min<size_t>(kWarp, threads.size() - first));
    size_t waiting =
        std::ranges::count(warp, Thread::AtWarpBarrier, &Thread::state);
    if (waiting != 0 && waiting != warp.size())
      throw Failure{kLaunchFailed, "a barrier that not every lane reaches"};
    for (Thread &thread : warp.first(waiting))
      thread.state = Thread::Running;
    hasPassed |= waiting != 0;
  }
  return hasPassed;
}

bool finishBarrier(std::vector<Thread> &threads) {
  for (Thread &thread : threads)
    if (thread.state != threads[0].state || thread.next != threads[0].next)
      if (thread.state == Thread::AtBarrier ||
          threads[0].state == Thread::AtBarrier)
        throw Failure{kLaunchFailed, "a barrier that not every thread reaches"};
  if (threads[0].state == Thread::Ended)
    return false;
  for (Thread &thread : threads)
    thread.state = Thread::Running;
  threads[0].shared->passBarrier();
  return true;
}

/// A GPU does not see the floating-point mode of the thread that waits for it.
struct DefaultFloatMode {
  DefaultFloatMode() {
    std::fegetenv(&saved);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatMode(const DefaultFloatMode &) = delete;
  ~DefaultFloatMode() { std::fesetenv(&saved); }
  std::fenv_t saved{};
};

} // namespace

void runGrid(const Kernel &kernel, unsigned blocks, unsigned threadCount,
             const std::vector<uint64_t> &arguments, DeviceMemory &memory) {
  DefaultFloatMode mode;
  std::vector<uint64_t> start = kernel.registers;
  std::ranges::copy(arguments, start.begin() + kFirstParameter);
  // Threads that never wait can take turns with one set of registers.
  std::vector files(kernel.synchronizes ? threadCount : 1, start);
  SharedMemory shared(kernel.sharedBytes);
  std::vector<Thread> threads(threadCount);
  for (unsigned block : shuffled(blocks)) {
    shared.startBlock();
    for (unsigned i = 0; i < threadCount; ++i)
      threads[i] = {files[i % files.size()].data(), &memory, &shared};
    do {
      for (unsigned i : shuffled(threadCount)) {
        threads[i].registers[kThreadId] = i;
        threads[i].registers[kBlockId] = block;
        runUntilItWaits(kernel, threads[i]);
      }
    } while (finishShuffles(kernel, threads) || finishWarpBarriers(threads) ||
             finishBarrier(threads));
  }
}

} // namespace standin
