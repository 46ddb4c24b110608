// Memory that comes straight from the kernel, and goes straight back.
#ifndef DLC_RUNTIME_MAPPING_H
#define DLC_RUNTIME_MAPPING_H

#include <cstddef>

namespace dlc::runtime {

/// Each way of mapping releases what was mapped before, and says if it worked.
class Mapping {
public:
  Mapping() = default;
  Mapping(const Mapping &) = delete;
  Mapping &operator=(const Mapping &) = delete;
  ~Mapping() { release(); }

  /// Page-aligned, and on huge pages as far as they fit whole.
  bool allocate(size_t bytes);

  /// Ends at an inaccessible page and begins within a page of another. All of
  /// it holds 0xff, which is a NaN in every float type.
  bool allocateGuarded(size_t bytes);
  /// Whether the bytes between the lower guard and `data()` are untouched.
  bool isMarginIntact() const;
  void makeReadOnly();

  /// Read-only, and shared with every process that maps the file.
  bool mapFile(int descriptor, size_t bytes);

  void release();

  char *data() const { return start; }
  size_t size() const { return length; }

private:
  bool map(size_t bytes, int protection, int flags, int descriptor);

  char *base = nullptr, *start = nullptr;
  size_t mapped = 0, length = 0;
};

} // namespace dlc::runtime

#endif // DLC_RUNTIME_MAPPING_H
