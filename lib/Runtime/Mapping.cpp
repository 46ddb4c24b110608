#include "Mapping.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <sys/mman.h>
#include <unistd.h>

namespace dlc::runtime {

constexpr size_t kHugePage = 2 << 20;
constexpr char kPoison = '\xff';

static size_t roundUp(size_t value, size_t unit) {
  return (value + unit - 1) / unit * unit;
}

bool Mapping::map(size_t bytes, int protection, int flags, int descriptor) {
  release();
  void *address = mmap(nullptr, bytes, protection, flags, descriptor, 0);
  if (address == MAP_FAILED)
    return false;
  start = base = static_cast<char *>(address);
  length = mapped = bytes;
  return true;
}

bool Mapping::allocate(size_t bytes) {
  size_t huge = bytes / kHugePage * kHugePage;
  if (!map(bytes + (huge ? kHugePage : 1), PROT_READ | PROT_WRITE,
           MAP_PRIVATE | MAP_ANONYMOUS, -1))
    return false;
  length = bytes;
  if (huge) {
    auto address = reinterpret_cast<uintptr_t>(base);
    start += roundUp(address, kHugePage) - address;
    madvise(start, huge, MADV_HUGEPAGE);
  }
  return true;
}

bool Mapping::allocateGuarded(size_t bytes) {
  size_t page = getpagesize(), usable = roundUp(bytes, page);
  if (!map(usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1))
    return false;
  if (usable != 0 && mprotect(base + page, usable, PROT_READ | PROT_WRITE)) {
    release();
    return false;
  }
  memset(base + page, kPoison, usable);
  start = base + page + usable - bytes;
  length = bytes;
  return true;
}

bool Mapping::isMarginIntact() const {
  return std::all_of(base + getpagesize(), start,
                     [](char byte) { return byte == kPoison; });
}

void Mapping::makeReadOnly() {
  size_t page = getpagesize();
  mprotect(base + page, mapped - 2 * page, PROT_READ);
}

bool Mapping::mapFile(int descriptor, size_t bytes) {
  return map(bytes, PROT_READ, MAP_PRIVATE, descriptor);
}

void Mapping::release() {
  if (base)
    munmap(base, mapped);
  base = start = nullptr;
  mapped = length = 0;
}

} // namespace dlc::runtime
