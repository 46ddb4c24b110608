// What every call from Python needs: its errors, its arrays and the GIL.
#ifndef DLC_PYTHON_CALLING_H
#define DLC_PYTHON_CALLING_H

#include "dlc/Execution/Executable.h"

#include <nanobind/nanobind.h>
#include <unistd.h>

namespace dlc {

namespace nb = nanobind;

inline void raiseIfFailed(const Status &status) {
  if (!status.failed())
    return;
  // An interrupted run has its exception already.
  if (!PyErr_Occurred()) {
    nb::object text = nb::steal(PyUnicode_DecodeUTF8(
        status.message.data(), std::ssize(status.message), "replace"));
    nb::object error =
        nb::module_::import_("dlc._errors")
            .attr(status.code == DLC_UNSUPPORTED_SHAPE ? "SizesRefused"
                  : status.code == DLC_BOUND_PASSED    ? "BoundPassed"
                                                       : "Error");
    PyErr_SetObject(error.ptr(), text.ptr());
  }
  throw nb::python_error();
}

/// At exit, Python ends a daemon thread that asks for the GIL by unwinding it,
/// which would release objects without the GIL. Such a thread waits here
/// instead.
inline void retakeGil(PyThreadState *state) {
  struct Parking {
    bool isUnwinding = true;
    ~Parking() {
      while (isUnwinding)
        pause();
    }
  } parking;
  PyEval_RestoreThread(state);
  parking.isUnwinding = false;
}

/// Lets other threads run during `call`.
template <typename Function> void withoutGil(Function call) {
  PyThreadState *state = PyEval_SaveThread();
  Status status = call(state);
  retakeGil(state);
  raiseIfFailed(status);
}

/// Holds the memory of Python's arrays in place.
class Views {
public:
  explicit Views(size_t count) {
    views.reserve(count);
    addresses.reserve(count);
  }
  Views(const Views &) = delete;
  ~Views() {
    for (Py_buffer &view : views)
      PyBuffer_Release(&view);
  }

  /// Null, with Python's error set, if `array` cannot be viewed so.
  const Py_buffer *tryAdd(nb::handle array, int flags) {
    Py_buffer view;
    if (PyObject_GetBuffer(array.ptr(), &view, flags))
      return nullptr;
    addresses.push_back(view.buf);
    return &views.emplace_back(view);
  }

  void add(nb::handle array, int flags, uint64_t expectedBytes) {
    uint64_t bytes = 0;
    if (nb::isinstance<DeviceSpan>(array)) {
      const auto &span = nb::cast<const DeviceSpan &>(array);
      addresses.push_back(span.start.get());
      bytes = span.bytes;
    } else if (const Py_buffer *view = tryAdd(array, flags)) {
      bytes = view->len;
    } else {
      throw nb::python_error();
    }
    if (bytes != expectedBytes)
      throw nb::value_error("an array's size differs from its tensor's");
  }

  void *const *buffers() const { return addresses.data(); }

private:
  std::vector<Py_buffer> views;
  std::vector<void *> addresses;
};

/// With the GIL released as `state`.
inline Status runInterruptibly(Executable &executable, Call call,
                               PyThreadState *state) {
  call.isInterrupted = [state] {
    // Only the main thread handles signals.
    if (gettid() != getpid())
      return false;
    PyEval_RestoreThread(state);
    bool raised = PyErr_CheckSignals();
    PyEval_SaveThread();
    return raised;
  };
  return executable.run(call);
}

inline void runInterruptibly(Executable &executable, const Call &call) {
  withoutGil([&](PyThreadState *state) {
    return runInterruptibly(executable, call, state);
  });
}

} // namespace dlc

#endif // DLC_PYTHON_CALLING_H
