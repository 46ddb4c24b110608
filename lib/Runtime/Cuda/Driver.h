// The part of the CUDA driver API that dlc uses, found with dlopen. So building
// needs no toolkit, and a CPU model needs no driver.
#ifndef DLC_RUNTIME_CUDA_DRIVER_H
#define DLC_RUNTIME_CUDA_DRIVER_H

#include "dlc/Runtime/Message.h"

#include <atomic>
#include <type_traits>

namespace dlc::runtime::cuda {

using Address = uint64_t;
using Context = struct ContextObject *;
using Event = struct EventObject *;
using Graph = struct GraphObject *;
using GraphExec = struct GraphExecObject *;
using Kernel = struct KernelObject *;
using Module = struct ModuleObject *;
using Node = struct NodeObject *;
using Stream = struct StreamObject *;

enum Result : int {
  Success = 0,
  OutOfMemory = 2,
  NoDevice = 100,
  NotReady = 600
};
constexpr int kCapabilityMajor = 75, kCapabilityMinor = 76;
constexpr int kPointerMemoryType = 2, kPointerDevice = 9, kDeviceMemory = 2;
constexpr int kRelaxedCapture = 2;
constexpr int kJitErrorLog = 5, kJitErrorLogBytes = 6;
constexpr unsigned kNonBlockingStream = 1, kUntimedEvent = 2;

/// CUDA_KERNEL_NODE_PARAMS_v1.
struct KernelNode {
  Kernel kernel;
  unsigned grid[3], block[3], sharedBytes;
  void **arguments, **extra;
};

/// An export of the driver, looked up on first use.
template <typename... Parameters> struct Function {
  const char *name;
  std::atomic<void *> address = nullptr;
};

// clang-format off
inline Function<unsigned> init{"cuInit"};
inline Function<Result, const char **> getErrorName{"cuGetErrorName"};
inline Function<int *> deviceGetCount{"cuDeviceGetCount"};
inline Function<int *, int> deviceGet{"cuDeviceGet"};
inline Function<char *, int, int> deviceGetName{"cuDeviceGetName"};
inline Function<int *, int, int> deviceGetAttribute{"cuDeviceGetAttribute"};
inline Function<size_t *, int> deviceTotalMem{"cuDeviceTotalMem_v2"};
inline Function<Context *, int> primaryCtxRetain{"cuDevicePrimaryCtxRetain"};
inline Function<int> primaryCtxRelease{"cuDevicePrimaryCtxRelease_v2"};
inline Function<Context> ctxPush{"cuCtxPushCurrent_v2"};
inline Function<Context *> ctxPop{"cuCtxPopCurrent_v2"};
inline Function<int *> exchangeCaptureMode{"cuThreadExchangeStreamCaptureMode"};
inline Function<Module *, const void *, unsigned, int *, void **> moduleLoad{"cuModuleLoadDataEx"};
inline Function<Kernel *, Module, const char *> moduleGetFunction{"cuModuleGetFunction"};
inline Function<Module> moduleUnload{"cuModuleUnload"};
inline Function<Address *, size_t> memAlloc{"cuMemAlloc_v2"};
inline Function<unsigned, int *, void **, Address> pointerGetAttributes{"cuPointerGetAttributes"};
inline Function<Address> memFree{"cuMemFree_v2"};
inline Function<Address, Address, size_t, Stream> memcpyAsync{"cuMemcpyAsync"};
inline Function<Address, unsigned, size_t, Stream> memsetWordsAsync{"cuMemsetD32Async"};
inline Function<Stream *, unsigned> streamCreate{"cuStreamCreate"};
inline Function<Stream, Context *> streamGetCtx{"cuStreamGetCtx"};
inline Function<Stream, Event, unsigned> streamWaitEvent{"cuStreamWaitEvent"};
inline Function<Stream, int *> streamIsCapturing{"cuStreamIsCapturing"};
inline Function<Stream> streamSynchronize{"cuStreamSynchronize"};
inline Function<Stream> streamDestroy{"cuStreamDestroy_v2"};
inline Function<Event *, unsigned> eventCreate{"cuEventCreate"};
inline Function<Event, Stream> eventRecord{"cuEventRecord"};
inline Function<Event> eventQuery{"cuEventQuery"};
inline Function<Event> eventSynchronize{"cuEventSynchronize"};
inline Function<Event> eventDestroy{"cuEventDestroy_v2"};
inline Function<Kernel, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                Stream, void **, void **> launchKernel{"cuLaunchKernel"};
inline Function<Graph *, unsigned> graphCreate{"cuGraphCreate"};
inline Function<Node *, Graph, const Node *, size_t, const KernelNode *> graphAddKernel{"cuGraphAddKernelNode"};
inline Function<GraphExec *, Graph, unsigned long long> graphInstantiate{"cuGraphInstantiateWithFlags"};
inline Function<GraphExec, Stream> graphLaunch{"cuGraphLaunch"};
inline Function<GraphExec> graphExecDestroy{"cuGraphExecDestroy"};
inline Function<Graph> graphDestroy{"cuGraphDestroy"};
// clang-format on

/// With unified addressing, the driver tells host and device memory apart.
inline Address addressOf(const void *pointer) {
  return reinterpret_cast<uintptr_t>(pointer);
}

/// A sequence of driver calls. The first failure is kept, and ends it.
class Calls {
public:
  explicit Calls(Message &error) : error(error) {}

  /// Makes the call unless one has failed, and returns whether it succeeded.
  template <typename... Parameters>
  bool operator()(Function<Parameters...> &function,
                  std::type_identity_t<Parameters>... arguments) {
    return status == DLC_OK && always(function, arguments...);
  }

  /// The same even after a failure, for waiting and for cleaning up.
  template <typename... Parameters>
  bool always(Function<Parameters...> &function,
              std::type_identity_t<Parameters>... arguments) {
    auto *call = reinterpret_cast<Result (*)(Parameters...)>(
        find(function.name, function.address));
    return call && check(function.name, call(arguments...));
  }

  /// For what goes wrong between the calls.
  template <typename... Arguments>
  void fail(dlc_status reason, const char *format, Arguments... arguments) {
    if (status == DLC_OK)
      status = error.fail(reason, format, arguments...);
  }

  dlc_status status = DLC_OK;
  Message &error;

private:
  void *find(const char *name, std::atomic<void *> &address);
  bool check(const char *name, Result result);
};

} // namespace dlc::runtime::cuda

#endif // DLC_RUNTIME_CUDA_DRIVER_H
