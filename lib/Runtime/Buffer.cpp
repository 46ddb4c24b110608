#include "dlc/Runtime/runtime.h"

#include <algorithm>
#include <cstdlib>

dlc_status dlc_buffer_create(const dlc_tensor_info *tensor,
                             dlc_buffer *buffer) {
  if (!tensor || !buffer)
    return DLC_BAD_ARGUMENT;
  // The shape lies behind the elements, in the same allocation.
  uint64_t words = tensor->bytes / sizeof(int64_t) + 1;
  void *data = nullptr;
  if (words > SIZE_MAX / 16 ||
      posix_memalign(&data, DLC_WORKSPACE_ALIGNMENT,
                     (words + tensor->rank) * sizeof(int64_t)))
    return DLC_OUT_OF_MEMORY;
  int64_t *shape = static_cast<int64_t *>(data) + words;
  std::copy_n(tensor->shape, tensor->rank, shape);
  *buffer = {data, tensor->type, tensor->rank, shape};
  return DLC_OK;
}

void dlc_buffer_destroy(dlc_buffer *buffer) {
  if (!buffer)
    return;
  free(buffer->data);
  *buffer = {};
}
