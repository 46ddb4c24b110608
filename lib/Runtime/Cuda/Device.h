// A GPU, through its primary context, which PyTorch and others use too.
#ifndef DLC_RUNTIME_CUDA_DEVICE_H
#define DLC_RUNTIME_CUDA_DEVICE_H

#include "Cuda/Driver.h"
#include "dlc/Runtime/runtime.h"

#include <utility>

namespace dlc::runtime::cuda {

/// Whatever lives on a GPU holds one of these, so that nothing depends on the
/// order in which things are released.
class Device {
public:
  Device() = default;
  Device(const Device &) = delete;
  ~Device();

  /// Does nothing if it is open already.
  dlc_status open(int index, Message &error);

  int index = 0;
  Context context = nullptr;

private:
  int handle = 0;
};

/// Calls on one device. The thread's own context is current again afterwards.
/// They touch no captured stream, and are marked so: else an allocation or a
/// wait would spoil whatever another thread is capturing.
class DeviceCalls : public Calls {
public:
  DeviceCalls(const Device &device, Message &error) : Calls(error) {
    isPushed = device.context && always(ctxPush, device.context);
    if (isPushed)
      always(exchangeCaptureMode, &captureMode);
  }
  DeviceCalls(const DeviceCalls &) = delete;
  ~DeviceCalls() { finish(); }

  /// Leaves the device, and returns the status of the whole sequence.
  dlc_status finish() {
    if (Context popped = nullptr; std::exchange(isPushed, false)) {
      always(exchangeCaptureMode, &captureMode);
      always(ctxPop, &popped);
    }
    return status;
  }

private:
  bool isPushed;
  int captureMode = kRelaxedCapture;
};

/// For destructors, which have nobody to tell of a failure. At exit the driver
/// may be gone already, and then every call fails harmlessly.
class Cleanup {
public:
  explicit Cleanup(const Device &device) : calls(device, ignored) {}

  template <typename Handle>
  void operator()(Function<Handle> &function, Handle handle) {
    if (handle)
      calls.always(function, handle);
  }

  Message ignored;
  DeviceCalls calls;
};

dlc_status describeDevice(int index, dlc_device_info &info, Message &error);

} // namespace dlc::runtime::cuda

#endif // DLC_RUNTIME_CUDA_DEVICE_H
