#include "Cuda/Places.h"

#include "Model.h"

#include <algorithm>

namespace dlc::runtime::cuda {

/// A graph holds addresses. Copying a smaller tensor takes a few microseconds,
/// and lets one graph serve wherever that lies.
constexpr uint64_t kLeastUsedInPlace = 64 << 10;
/// Of a kernel's widest access.
constexpr uint64_t kAlignment = 16;

static bool takesTensorsInPlace(const dlc_model_info &info) {
  return info.version >= DLC_IN_PLACE_GPU_VERSION;
}

static const DeviceLaunchInPlace &extended(const DeviceLaunch &launch) {
  return reinterpret_cast<const DeviceLaunchInPlace &>(launch);
}

Places::Places(const Run &run, int device, bool isolates, Address *tensors,
               Stream stream, DeviceCalls &call)
    : isIsolated(isolates && takesTensorsInPlace(*run.model->info)), run(run),
      info(*run.model->info), tensors(tensors), stream(stream), call(call) {
  for (uint64_t i = 0; i < info.input_count + info.output_count; ++i) {
    bool isUsed = !isIsolated && takesTensorsInPlace(info) && canUse(i, device);
    tensors[i] = isUsed ? addressOf(run.buffers[i]) : 0;
    usesCallers |= isUsed;
  }
}

Places::~Places() {
  if (allocations)
    call.always(streamSynchronize, stream);
  while (allocations) {
    call.always(memFree, allocations->address);
    destroy(std::exchange(allocations, allocations->next));
  }
}

int64_t Places::updatedBy(uint64_t tensor) const {
  return tensor < info.input_count
             ? -1
             : dlc_input_updated_by(&info, tensor - info.input_count);
}

/// Whether it is either of such a pair.
bool Places::isUpdated(uint64_t tensor) const {
  for (uint64_t output = 0;
       tensor < info.input_count && output < info.output_count; ++output)
    if (dlc_input_updated_by(&info, output) == int64_t(tensor))
      return true;
  return updatedBy(tensor) >= 0;
}

bool Places::canUse(uint64_t tensor, int device) {
  Address address = addressOf(run.buffers[tensor]);
  uint64_t bytes = run.sizes->variant.tensors[tensor].bytes;
  if (bytes == 0 || address % kAlignment != 0 ||
      (bytes < kLeastUsedInPlace && !isUpdated(tensor)))
    return false;
  int attributes[] = {kPointerMemoryType, kPointerDevice}, type = 0, owner = -1;
  void *values[] = {&type, &owner};
  return call(pointerGetAttributes, 2, attributes, values, address) &&
         type == kDeviceMemory && owner == device;
}

uint64_t Places::leastArenaBytes(const dlc_model_info &info,
                                 const dlc_variant_info &variant) {
  const DeviceProgram &program = deviceProgram(variant);
  uint64_t bytes = program.arenaBytes;
  for (uint64_t i = 0; takesTensorsInPlace(info) && i < info.output_count; ++i)
    if (dlc_input_updated_by(&info, i) >= 0)
      bytes = std::min(bytes, program.tensorOffsets[info.input_count + i]);
  return bytes;
}

uint64_t Places::arenaBytes() const {
  const dlc_variant_info &variant = run.sizes->variant;
  for (uint64_t i = 0; i < info.input_count + info.output_count; ++i)
    if (int64_t input = updatedBy(i);
        input >= 0 && variant.tensors[i].bytes != 0 && !isIsolated &&
        (!tensors[i] || !tensors[input]))
      return deviceProgram(variant).arenaBytes;
  return leastArenaBytes(info, variant);
}

void Places::settle(Address arenaStart, Address weightsStart) {
  arena = arenaStart;
  weights = weightsStart;
  const dlc_variant_info &variant = run.sizes->variant;
  for (uint64_t i = 0; i < info.input_count + info.output_count; ++i) {
    int64_t input = updatedBy(i);
    uint64_t bytes = variant.tensors[i].bytes;
    if (isIsolated && input >= 0 && run.buffers[input] == run.buffers[i])
      tensors[i] = tensors[input];
    else if (isIsolated && bytes != 0)
      tensors[i] = allocate(kInFirstTensor + i, {0, bytes});
    else if (!tensors[i])
      tensors[i] = arena + deviceProgram(variant).tensorOffsets[i];
  }
}

/// It starts with NaNs, or with its weights. Tensors that have the same place
/// in the plan share one.
Address Places::allocate(uint64_t space, DeviceOwner owner) {
  Allocation **link = &allocations;
  while (*link &&
         ((*link)->space != space || (*link)->owner.offset != owner.offset ||
          (*link)->owner.bytes != owner.bytes))
    link = &(*link)->next;
  Allocation *found = *link;
  if (found) {
    *link = found->next;
  } else {
    found = create<Allocation>();
    if (!found)
      call.fail(DLC_OUT_OF_MEMORY, "%s", dlc_status_text(DLC_OUT_OF_MEMORY));
    if (!found || !call(memAlloc, &found->address, owner.bytes)) {
      destroy(found);
      return 0;
    }
    found->space = space;
    found->owner = owner;
    if (space == kInWeights)
      call(memcpyAsync, found->address, weights + owner.offset, owner.bytes,
           stream);
    else
      call(memsetWordsAsync, found->address, ~0U, owner.bytes / 4, stream);
  }
  found->next = allocations;
  return (allocations = found)->address;
}

Address Places::plain(const DeviceArgument &argument) const {
  if (argument.space >= kInFirstTensor)
    return tensors[argument.space - kInFirstTensor] + argument.offset;
  Address spaces[] = {arena, weights, 0};
  return spaces[argument.space] + argument.offset;
}

Address Places::ofArgument(const DeviceLaunch &launch, uint64_t number) {
  const DeviceArgument &argument = launch.arguments[number];
  if (!isIsolated || extended(launch).owners[number].bytes == 0)
    return plain(argument);
  DeviceOwner owner = extended(launch).owners[number];
  return allocate(argument.space, owner) + (argument.offset - owner.offset);
}

/// In the plan, any other tensor in its place would have overwritten it. So it
/// is in the one that was used last.
Address Places::ofResult(const DeviceArgument &place) {
  for (Allocation *each = allocations; each; each = each->next)
    if (each->space == place.space &&
        place.offset - each->owner.offset < each->owner.bytes)
      return each->address + (place.offset - each->owner.offset);
  return plain(place);
}

bool Places::isIdle(const DeviceLaunch &launch) {
  return takesTensorsInPlace(info) && extended(launch).isCopy &&
         ofArgument(launch, launch.argumentCount - 2) ==
             ofArgument(launch, launch.argumentCount - 1);
}

bool Places::updatesCaller(const DeviceLaunch &launch) const {
  uint64_t space = launch.arguments[launch.argumentCount - 1].space;
  if (space < kInFirstTensor)
    return false;
  int64_t input = updatedBy(space - kInFirstTensor);
  return input >= 0 &&
         tensors[space - kInFirstTensor] == addressOf(run.buffers[input]);
}

} // namespace dlc::runtime::cuda
