// The exports of libcuda.so.1 that dlc uses, and `standIn` ones for tests.
#include "Driver.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <set>
#include <sstream>
#include <utility>

using namespace standin;

namespace {

constexpr int kOutOfMemory = 2, kNotInitialized = 3, kDeinitialized = 4,
              kNoDevice = 100, kInvalidDevice = 101, kInvalidContext = 201,
              kNoBinary = 209, kNotFound = 500, kNotReady = 600,
              kCaptureUnsupported = 900, kCaptureInvalidated = 901,
              kUnknown = 999;
constexpr size_t kDeviceBytes = size_t{1} << 30;

struct State {
  std::mutex mutex;
  bool isInitialized = false, hasExited = false;
  /// Those that are visible.
  std::deque<Device> devices;
  std::map<void *, std::shared_ptr<Object>> handles;
  std::map<std::string, long> calls;
  long callsUntilFailure = 0;
  std::string ignored;
  /// The ends of pinned host memory, by its starts.
  std::map<uint64_t, uint64_t> pinned;
};

// Never destroyed: calls may come at any time during exit.
State &state = *new State;
thread_local Device *contexts[16];
thread_local size_t contextDepth = 0;
constexpr int kRelaxed = 2;
thread_local int captureMode = 0;

void require(bool condition, int code) {
  if (!condition)
    throw Failure{code, ""};
}

template <typename Body> int serve(const std::string &name, Body body) {
  std::scoped_lock lock(state.mutex);
  ++state.calls[name];
  try {
    require(!state.hasExited, kDeinitialized);
    require(state.isInitialized || name == "cuInit", kNotInitialized);
    bool fails = --state.callsUntilFailure == 0;
    // A wait or a release reports a failure, but has happened all the same.
    bool isUnstoppable = name.ends_with("Synchronize") ||
                         name.starts_with("cuCtxPop") ||
                         name.starts_with("cuThreadExchange") ||
                         name == "cuGraphDestroy" || name == "cuMemFree_v2";
    if (name != state.ignored && (!fails || isUnstoppable))
      body();
    return fails ? kUnknown : 0;
  } catch (const Failure &failure) {
    return failure.code;
  }
}

Device &current() {
  require(contextDepth > 0 && contexts[contextDepth - 1]->retained > 0,
          kInvalidContext);
  return *contexts[contextDepth - 1];
}

Device &healthy() {
  require(current().fault == 0, current().fault);
  return current();
}

Device &deviceAt(int index) {
  require(size_t(index) < state.devices.size(), kInvalidDevice);
  return state.devices[index];
}

/// Fails a call that CUDA forbids during a capture, which is then spoilt. Most
/// are allowed to a thread that says that they have nothing to do with it.
void mindCapture(bool isAlwaysForbidden = false) {
  Device &device = current();
  bool spoils =
      device.captured && (isAlwaysForbidden || captureMode != kRelaxed);
  device.isCaptureSpoilt |= spoils;
  require(!spoils, kCaptureUnsupported);
}

bool isPageable(uint64_t address) {
  auto after = state.pinned.upper_bound(address);
  return !DeviceMemory::holds(address) &&
         (after == state.pinned.begin() || address >= std::prev(after)->second);
}

template <typename T> std::shared_ptr<T> make() {
  auto object = std::make_shared<T>();
  object->device = &healthy();
  return object;
}

template <typename T> T &publish(std::shared_ptr<T> object, void **handle) {
  state.handles[ *handle = object.get()] = object;
  return *object;
}

/// A real driver would do anything at all with a stale handle.
template <typename T> std::shared_ptr<T> lookUp(void *handle) {
  auto found = state.handles.find(handle);
  if (found == state.handles.end() || !dynamic_cast<T *>(found->second.get())) {
    fputs("CUDA stand-in: a handle that is destroyed or never was\n", stderr);
    abort();
  }
  return std::static_pointer_cast<T>(found->second);
}

template <typename T> std::shared_ptr<T> own(void *handle) {
  std::shared_ptr<T> object = lookUp<T>(handle);
  require(object->device == &current(), kInvalidContext);
  return object;
}

template <typename T> void discard(void *handle) {
  state.handles.erase(own<T>(handle).get());
}

/// 0, 1 and 2 all name a default stream.
bool isDefaultStream(void *handle) { return uintptr_t(handle) <= 2; }

std::shared_ptr<Stream> streamOf(void *handle) {
  return isDefaultStream(handle) ? current().streams.front()
                                 : own<Stream>(handle);
}

void enqueue(void *stream, std::function<void()> task) {
  healthy();
  streamOf(stream)->pending.push_back(std::move(task));
}

void finishAll(Device &device) {
  for (auto &stream : device.streams)
    stream->advanceTo(stream->end());
}

std::vector<int> numbersIn(const char *list) {
  std::vector<int> numbers;
  std::istringstream stream(list);
  for (int number = 0; stream >> number; stream.ignore())
    numbers.push_back(number);
  return numbers;
}

/// As CUDA_KERNEL_NODE_PARAMS_v1.
struct Launch {
  void *function;
  unsigned grid[3], block[3], sharedBytes;
  void **arguments, **extra;
};

std::function<void()> bind(const Launch &launch) {
  const Kernel *kernel = static_cast<Function *>(launch.function)->kernel;
  std::weak_ptr<Object> function =
      static_cast<Function *>(launch.function)->weak_from_this();
  Device *device = &healthy();
  require(function.lock()->device == device, kInvalidContext);
  unsigned blocks = launch.grid[0], threads = launch.block[0];
  require(blocks - 1 < INT32_MAX && threads - 1 < 1024 &&
              (kernel->requiredThreads == 0 ||
               threads == kernel->requiredThreads) &&
              launch.grid[1] * launch.grid[2] * launch.block[1] *
                      launch.block[2] ==
                  1 &&
              launch.sharedBytes == 0,
          kInvalidValue);
  std::vector<uint64_t> arguments(kernel->parameters);
  for (size_t i = 0; i < arguments.size(); ++i)
    memcpy(&arguments[i], launch.arguments[i], sizeof(uint64_t));
  return [=] {
    if (function.expired())
      throw Failure{kLaunchFailed,
                    "a module was unloaded before its kernel ran"};
    try {
      runGrid(*kernel, blocks, threads, arguments, device->memory);
    } catch (Failure &failure) {
      failure.reason += " in " + kernel->name;
      throw;
    }
  };
}

char *resolve(Device &device, uint64_t address, size_t bytes) {
  return DeviceMemory::holds(address) ? device.memory.at(address, bytes)
                                      : reinterpret_cast<char *>(address);
}

/// Pageable memory is done with when the call returns.
void copyAsync(uint64_t to, uint64_t from, size_t bytes, void *handle) {
  Device &device = healthy();
  std::vector<char> staged;
  if (isPageable(from))
    staged.assign(resolve(device, from, bytes),
                  resolve(device, from, bytes) + bytes);
  enqueue(handle, [=, &device, staged = std::move(staged)] {
    memcpy(resolve(device, to, bytes),
           staged.empty() ? resolve(device, from, bytes) : staged.data(),
           bytes);
  });
  if (!isPageable(to))
    return;
  streamOf(handle)->advanceTo(streamOf(handle)->end());
  healthy();
}

void describePointer(uint64_t address, int attribute, int &value) {
  constexpr int kMemoryType = 2, kOrdinal = 9, kHost = 1, kOnDevice = 2;
  require(attribute == kMemoryType || attribute == kOrdinal, kInvalidValue);
  value = attribute == kMemoryType ? kHost * !isPageable(address) : -1;
  for (size_t index = 0; index < state.devices.size(); ++index)
    if (state.devices[index].memory.owns(address))
      value = attribute == kMemoryType ? kOnDevice : int(index);
}

} // namespace

#define EXPORT extern "C" [[gnu::visibility("default")]]
#define API(name, parameters, ...)                                             \
  EXPORT int name parameters {                                                 \
    return serve(#name, [&] { __VA_ARGS__; });                                 \
  }

// clang-format off
API(cuInit, (unsigned),
  if (!std::exchange(state.isInitialized, true)) {
    const std::array capabilities = {90, 80};
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    for (int number : numbersIn(visible ? visible : "0,1")) {
      if (size_t(number) >= capabilities.size())
        break;
      state.devices.push_back({number, capabilities[number]});
    }
    atexit([] { std::scoped_lock lock(state.mutex); state.hasExited = true; });
  }
  require(!state.devices.empty(), kNoDevice))

API(cuDeviceGetCount, (int *count), *count = int(state.devices.size()))
API(cuDeviceGet, (int *device, int index), deviceAt(index); *device = index)
API(cuDeviceGetName, (char *name, int size, int device),
  snprintf(name, size, "Stand-in %d", deviceAt(device).number))
API(cuDeviceGetAttribute, (int *value, int attribute, int device),
  constexpr int kMajor = 75, kMinor = 76;
  require(attribute == kMajor || attribute == kMinor, kInvalidValue);
  int capability = deviceAt(device).capability;
  *value = attribute == kMajor ? capability / 10 : capability % 10)
API(cuDeviceTotalMem_v2, (size_t *bytes, int device), deviceAt(device); *bytes = kDeviceBytes)

API(cuDevicePrimaryCtxRetain, (Device **context, int index),
  Device &device = deviceAt(index);
  if (device.retained++ == 0) {
    device.streams = {std::make_shared<Stream>()};
    device.streams.front()->device = &device;
  }
  *context = &device)
API(cuDevicePrimaryCtxRelease_v2, (int index),
  Device &device = deviceAt(index);
  require(device.retained > 0, kInvalidContext);
  if (--device.retained == 0)
    finishAll(device))
API(cuCtxPushCurrent_v2, (Device *context),
  require(contextDepth < std::size(contexts), kInvalidContext);
  contexts[contextDepth++] = context)
API(cuCtxPopCurrent_v2, (Device **context),
  require(contextDepth > 0, kInvalidContext);
  *context = contexts[--contextDepth])
API(cuCtxSynchronize, (), mindCapture(true); finishAll(current()); healthy())
API(cuThreadExchangeStreamCaptureMode, (int *mode), std::swap(*mode, captureMode))
API(cuStreamBeginCapture_v2, (void *stream, int),
  current().captured = own<Stream>(stream).get();
  current().isCaptureSpoilt = false)
API(cuStreamIsCapturing, (void *stream, int *status),
  *status = !isDefaultStream(stream) && current().captured == lookUp<Stream>(stream).get())
API(cuStreamEndCapture, (void *, void **),
  current().captured = nullptr;
  require(!current().isCaptureSpoilt, kCaptureInvalidated))

API(cuModuleLoadDataEx, (void **handle, const char *ptx, unsigned count, int *options, void **values),
  constexpr int kErrorLog = 5, kErrorLogBytes = 6;
  auto module = make<Module>();
  try {
    module->program = parsePtx(ptx);
  } catch (const Failure &failure) {
    if (count == 2 && options[0] == kErrorLog && options[1] == kErrorLogBytes)
      snprintf(static_cast<char *>(values[0]), size_t(values[1]), "%s", failure.reason.c_str());
    throw;
  }
  require(module->program.capability <= current().capability, kNoBinary);
  publish(module, handle))
API(cuModuleGetFunction, (void **handle, void *module, const char *name),
  auto owner = own<Module>(module);
  require(owner->program.kernels.contains(name), kNotFound);
  auto function = make<Function>();
  function->kernel = &owner->program.kernels[name];
  owner->functions.push_back(function);
  *handle = function.get())
API(cuModuleUnload, (void *module), discard<Module>(module))

API(cuMemAlloc_v2, (uint64_t *address, size_t bytes),
  mindCapture();
  require(bytes > 0, kInvalidValue);
  require(bytes <= kDeviceBytes - healthy().memory.usedBytes, kOutOfMemory);
  *address = current().memory.allocate(bytes))
API(cuMemFree_v2, (uint64_t address),
  mindCapture();
  require(current().memory.allocations.contains(address), kInvalidValue);
  current().memory.release(address))
API(cuMemHostRegister_v2, (uint64_t start, size_t bytes, unsigned), state.pinned[start] = start + bytes)
API(cuMemHostUnregister, (uint64_t start), require(state.pinned.erase(start) != 0, kInvalidValue))
API(cuPointerGetAttributes, (unsigned count, int *attributes, int **values, uint64_t address),
  for (unsigned i = 0; i < count; ++i)
    describePointer(address, attributes[i], *values[i]))
API(cuMemcpyAsync, (uint64_t to, uint64_t from, size_t bytes, void *stream),
  state.calls["bytes copied"] += long(bytes);
  copyAsync(to, from, bytes, stream))
API(cuMemsetD32Async, (uint64_t to, uint32_t word, size_t count, void *stream),
  require(to % sizeof word == 0, kInvalidValue);
  enqueue(stream, [=, &device = current()] {
    std::fill_n(reinterpret_cast<uint32_t *>(device.memory.at(to, count * sizeof word)), count, word);
  }))

API(cuStreamCreate, (void **handle, unsigned),
  std::erase_if(current().streams, [](auto &stream) {
    return stream != current().streams.front() && stream.use_count() == 1 && stream->pending.empty();
  });
  auto stream = make<Stream>();
  current().streams.push_back(stream);
  publish(stream, handle))
API(cuStreamGetCtx, (void *stream, Device **context),
  *context = isDefaultStream(stream) ? &current() : lookUp<Stream>(stream)->device)
API(cuStreamWaitEvent, (void *stream, void *handle, unsigned),
  if (auto event = lookUp<Event>(handle); event->stream)
    enqueue(stream, [other = event->stream, position = event->position] { other->advanceTo(position); }))
API(cuStreamSynchronize, (void *handle),
  mindCapture();
  auto stream = streamOf(handle);
  stream->advanceTo(stream->end());
  healthy())
API(cuStreamDestroy_v2, (void *stream), discard<Stream>(stream))

API(cuEventCreate, (void **handle, unsigned), publish(make<Event>(), handle))
API(cuEventRecord, (void *handle, void *stream),
  healthy();
  auto event = own<Event>(handle);
  event->stream = streamOf(stream);
  event->position = event->stream->end())
API(cuEventQuery, (void *handle),
  // Each question lets one more task finish, so that polling ends.
  if (auto event = own<Event>(handle); event->stream && event->stream->done < event->position) {
    event->stream->advanceTo(event->stream->done + 1);
    throw Failure{kNotReady, ""};
  }
  healthy())
API(cuEventSynchronize, (void *handle),
  auto event = lookUp<Event>(handle);
  if (event->stream)
    event->stream->advanceTo(event->position);
  require(event->device->fault == 0, event->device->fault))
API(cuEventDestroy_v2, (void *event), discard<Event>(event))

API(cuLaunchKernel, (void *function, unsigned gridX, unsigned gridY, unsigned gridZ, unsigned x, unsigned y,
                     unsigned z, unsigned sharedBytes, void *stream, void **arguments, void **extra),
  enqueue(stream, bind({function, {gridX, gridY, gridZ}, {x, y, z}, sharedBytes, arguments, extra})))

API(cuGraphCreate, (void **handle, unsigned), publish(make<Graph>(), handle))
API(cuGraphAddKernelNode, (Graph::Node **added, void *graph, Graph::Node **before, size_t count, const Launch *launch),
  auto node = std::make_shared<Graph::Node>(Graph::Node{bind(*launch), {before, before + count}});
  own<Graph>(graph)->nodes.push_back(node);
  *added = node.get())
API(cuGraphInstantiateWithFlags, (void **handle, void *graph, unsigned long long),
  publish(make<Graph>(), handle).nodes = own<Graph>(graph)->nodes)
API(cuGraphLaunch, (void *handle, void *stream),
  // From the last node back, so that only dependencies bring order.
  enqueue(stream, [graph = own<Graph>(handle)] {
    std::set<const Graph::Node *> started;
    auto run = [&](auto &self, const Graph::Node *node) -> void {
      if (!started.insert(node).second)
        return;
      for (const Graph::Node *before : node->dependencies)
        self(self, before);
      node->run();
    };
    for (auto node = graph->nodes.rbegin(); node != graph->nodes.rend(); ++node)
      run(run, node->get());
  }))
API(cuGraphExecDestroy, (void *graph), discard<Graph>(graph))
API(cuGraphDestroy, (void *graph), discard<Graph>(graph))
// clang-format on

EXPORT int cuGetErrorName(int code, const char **name) {
  switch (code) {
  case kOutOfMemory:
    return *name = "CUDA_ERROR_OUT_OF_MEMORY", 0;
  case kNoDevice:
    return *name = "CUDA_ERROR_NO_DEVICE", 0;
  case kInvalidPtx:
    return *name = "CUDA_ERROR_INVALID_PTX", 0;
  case kIllegalAddress:
    return *name = "CUDA_ERROR_ILLEGAL_ADDRESS", 0;
  case kLaunchFailed:
    return *name = "CUDA_ERROR_LAUNCH_FAILED", 0;
  default:
    return kInvalidValue;
  }
}

/// Makes call number `count` from now fail, counted from 1. Returns what was
/// left of the count before, which is positive if that failure never came.
EXPORT long standInFailCall(long count) {
  std::scoped_lock lock(state.mutex);
  return std::exchange(state.callsUntilFailure, count);
}

/// Makes one function do nothing and succeed, as if its calls had been deleted.
EXPORT void standInIgnore(const char *name) {
  std::scoped_lock lock(state.mutex);
  state.ignored = name;
}

/// What only a new process could do on a GPU.
EXPORT void standInForgetFaults() {
  std::scoped_lock lock(state.mutex);
  for (Device &device : state.devices)
    device.fault = 0;
}

EXPORT long standInCalls(const char *name) {
  std::scoped_lock lock(state.mutex);
  return state.calls[name];
}

EXPORT long standInUsedBytes(int device) {
  std::scoped_lock lock(state.mutex);
  return size_t(device) < state.devices.size()
             ? long(state.devices[device].memory.usedBytes)
             : 0;
}

/// Handles, allocations, retained contexts, and contexts left on this thread.
EXPORT long standInLiveObjects() {
  std::scoped_lock lock(state.mutex);
  size_t count = state.handles.size() + contextDepth;
  for (const Device &device : state.devices)
    count += device.memory.allocations.size() + device.retained;
  return long(count);
}
