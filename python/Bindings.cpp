// dlc._runtime: the calling interface, for Python. It holds no compiler.
#include "dlc/Execution/Executable.h"
#include "dlc/Runtime/runtime.h"

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

namespace nb = nanobind;
using namespace dlc;

namespace {

void raiseIfFailed(const Status &status) {
  if (!status.failed())
    return;
  // An interrupted run has its exception already.
  if (!PyErr_Occurred()) {
    nb::object text = nb::steal(PyUnicode_DecodeUTF8(
        status.message.data(), std::ssize(status.message), "replace"));
    nb::object error = nb::module_::import_("dlc._errors").attr("Error");
    PyErr_SetObject(error.ptr(), text.ptr());
  }
  throw nb::python_error();
}

/// At exit, Python ends a daemon thread that asks for the GIL by unwinding it,
/// which would release objects without the GIL. Such a thread waits here
/// instead.
void retakeGil(PyThreadState *state) {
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
  explicit Views(size_t count) { views.reserve(count); }
  Views(const Views &) = delete;
  ~Views() {
    for (Py_buffer &view : views)
      PyBuffer_Release(&view);
  }

  void *add(nb::handle array, int flags, const TensorDescription &tensor) {
    Py_buffer view;
    if (PyObject_GetBuffer(array.ptr(), &view, flags))
      throw nb::python_error();
    views.push_back(view);
    if (static_cast<uint64_t>(view.len) != tensor.bytes())
      throw nb::value_error("an array's size differs from its tensor's");
    return view.buf;
  }

private:
  std::vector<Py_buffer> views;
};

void run(Executable &executable, const nb::list &inputs,
         const nb::list &outputs, uint64_t seed, uint64_t step,
         uint64_t firstSample, bool handlesSignals) {
  const VariantDescription &variant = executable.describe().variants.front();
  if (inputs.size() != variant.inputs.size() ||
      outputs.size() != variant.outputs.size())
    throw nb::value_error("the number of arrays differs from the model's");
  Views views(inputs.size() + outputs.size());
  std::vector<void *> buffers;
  buffers.reserve(inputs.size() + outputs.size());
  for (size_t i = 0; i < inputs.size(); ++i)
    buffers.push_back(views.add(inputs[i], PyBUF_SIMPLE, variant.inputs[i]));
  for (size_t i = 0; i < outputs.size(); ++i)
    buffers.push_back(
        views.add(outputs[i], PyBUF_WRITABLE, variant.outputs[i]));

  withoutGil([&](PyThreadState *state) {
    Call call{0, buffers.data(), seed, step, firstSample};
    if (handlesSignals)
      call.isInterrupted = [state] {
        PyEval_RestoreThread(state);
        bool raised = PyErr_CheckSignals();
        PyEval_SaveThread();
        return raised;
      };
    return executable.run(call);
  });
}

struct SessionHandle {
  std::shared_ptr<Session> session;
};

std::string toPath(const nb::bytes &bytes) {
  return {bytes.c_str(), bytes.size()};
}

std::unique_ptr<Executable> openModel(SessionHandle &handle,
                                      const nb::bytes &model,
                                      const nb::bytes &weights,
                                      const std::vector<nb::bytes> &server) {
  ModelLocation location{toPath(model), toPath(weights)};
  for (const nb::bytes &argument : server)
    location.server.push_back(toPath(argument));
  std::unique_ptr<Executable> executable;
  withoutGil([&](PyThreadState *) {
    Status status = openExecutable(handle.session, location, executable);
    return status.failed() ? status : executable->prepare(0);
  });
  return executable;
}

nb::list describe(const std::vector<TensorDescription> &tensors) {
  nb::list described;
  for (const TensorDescription &tensor : tensors)
    described.append(nb::make_tuple(
        tensor.name, runtime::elementType(tensor.type).name, tensor.shape));
  return described;
}

nb::dict describe(const runtime::MemoryNeed &need) {
  nb::dict report;
  report["inputs"] = need.inputs;
  report["outputs"] = need.outputs;
  report["weights"] = need.weights;
  report["code"] = need.code;
  report["workspace"] = need.workspace;
  report["stack"] = need.stack;
  report["total"] = need.total();
  return report;
}

template <auto Field> auto describeField(const Executable &executable) {
  return describe(executable.describe().variants.front().*Field);
}

} // namespace

NB_MODULE(_runtime, module) {
  // A model that is alive at exit is no mistake.
  nb::set_leak_warnings(false);
  module.attr("VERSION") = DLC_VERSION;
  module.attr("MAX_THREADS") = static_cast<int>(DLC_MAX_THREADS);

  nb::class_<Executable>(module, "Executable")
      .def("inputs", describeField<&VariantDescription::inputs>)
      .def("outputs", describeField<&VariantDescription::outputs>)
      .def("memory", describeField<&VariantDescription::memory>)
      .def("run", run);

  nb::class_<SessionHandle>(module, "Session")
      .def("__init__",
           [](SessionHandle *self, int threads, bool checked, uint64_t limit) {
             new (self) SessionHandle{createSession({threads, checked, limit})};
           })
      .def("open", openModel);
}
