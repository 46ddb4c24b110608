// `new` and `delete` over malloc: the runtime links without the C++ library,
// so that a C compiler alone can link it.
#ifndef DLC_RUNTIME_HEAP_H
#define DLC_RUNTIME_HEAP_H

#include <cstdlib>
#include <memory>
#include <new>

namespace dlc::runtime {

/// `count` value-initialized objects, or null.
template <typename T> T *create(size_t count = 1) {
  void *memory = nullptr;
  if (posix_memalign(&memory, alignof(T) < 64 ? 64 : alignof(T),
                     count * sizeof(T)))
    return nullptr;
  std::uninitialized_value_construct_n(static_cast<T *>(memory), count);
  return static_cast<T *>(memory);
}

template <typename T> void destroy(T *objects, size_t count = 1) {
  if (objects)
    std::destroy_n(objects, count);
  free(objects);
}

/// An array whose length is set at run time.
template <typename T> class Array {
public:
  Array() = default;
  Array(const Array &) = delete;
  Array &operator=(const Array &) = delete;
  ~Array() { destroy(objects, length); }

  /// Growing discards the contents. False if there is no memory.
  bool reserve(size_t count) {
    if (count <= length)
      return true;
    destroy(objects, length);
    objects = create<T>(count);
    length = objects ? count : 0;
    return objects;
  }
  T *data() const { return objects; }
  T &operator[](size_t index) const { return objects[index]; }

private:
  T *objects = nullptr;
  size_t length = 0;
};

} // namespace dlc::runtime

#endif // DLC_RUNTIME_HEAP_H
