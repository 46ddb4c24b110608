#include "Cuda/Weights.h"

#include "Heap.h"
#include "Lock.h"

#include <utility>

namespace dlc::runtime::cuda {
namespace {

struct Upload {
  int device, users;
  dlc_weights_header header;
  Address address;
  Upload *next;
};

Mutex uploadsMutex;
Upload *uploads = nullptr;

} // namespace

Address shareWeights(DeviceCalls &call, int device,
                     const dlc_weights_header &header, const void *bytes,
                     Stream stream) {
  if (header.bytes == 0 || call.status != DLC_OK)
    return 0;
  Lock lock(uploadsMutex);
  for (Upload *known = uploads; known; known = known->next)
    if (known->device == device &&
        memcmp(&known->header, &header, sizeof header) == 0) {
      ++known->users;
      return known->address;
    }
  Address address = 0;
  if (!call(memAlloc, &address, header.bytes))
    return 0;
  call(memcpyAsync, address, addressOf(bytes), header.bytes, stream);
  // Runs on other streams will read them.
  call.always(streamSynchronize, stream);
  auto *upload = call.status == DLC_OK ? create<Upload>() : nullptr;
  if (!upload) {
    call.fail(DLC_OUT_OF_MEMORY, "%s", dlc_status_text(DLC_OUT_OF_MEMORY));
    call.always(memFree, address);
    return 0;
  }
  *upload = {device, 1, header, address, uploads};
  uploads = upload;
  return address;
}

void releaseWeights(Cleanup &cleanUp, Address weights) {
  Lock lock(uploadsMutex);
  for (Upload **link = &uploads; *link; link = &(*link)->next)
    if ((*link)->address == weights && --(*link)->users == 0) {
      cleanUp(memFree, weights);
      return destroy(std::exchange(*link, (*link)->next));
    }
}

} // namespace dlc::runtime::cuda
