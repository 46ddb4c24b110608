// dlc._runtime: the calling interface, for Python. It holds no compiler.
#include "Calling.h"
#include "dlc/Execution/BoundSearch.h"
#include "dlc/Runtime/runtime.h"

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <bit>

using namespace dlc;

namespace {

/// An executable at one set of sizes.
struct Sized {
  Executable &executable;
  VariantDescription variant;
};

Sized atSizes(Executable &executable, const std::vector<int64_t> &dims) {
  if (dims.size() != executable.describe().dimNames.size())
    throw nb::value_error("the number of sizes differs from the model's");
  Sized sized{executable};
  withoutGil(
      [&](PyThreadState *) { return executable.atSizes(dims, sized.variant); });
  return sized;
}

Bounds nameBounds(const ModelDescription &model,
                  std::span<const int64_t> dims) {
  Bounds bounds;
  for (size_t dim = model.firstBound(); dim < dims.size(); ++dim)
    bounds[model.dimNames[dim]] = dims[dim];
  return bounds;
}

Bounds boundsOf(const Sized &sized) {
  return nameBounds(sized.executable.describe(), sized.variant.dims);
}

Bounds firstBounds(const Sized &sized, const Bounds &fixed,
                   const Bounds &remembered) {
  const ModelDescription &model = sized.executable.describe();
  return nameBounds(model,
                    withBounds(model, sized.variant.dims, fixed, remembered));
}

void prepare(const Sized &sized) {
  withoutGil(
      [&](PyThreadState *) { return sized.executable.prepare(sized.variant); });
}

void addAll(Views &views, const VariantDescription &variant,
            const nb::list &inputs, const nb::list &outputs) {
  if (inputs.size() != variant.inputs.size() ||
      outputs.size() != variant.outputs.size())
    throw nb::value_error("the number of arrays differs from the model's");
  for (size_t i = 0; i < inputs.size(); ++i)
    views.add(inputs[i], PyBUF_SIMPLE, variant.inputs[i].bytes());
  for (size_t i = 0; i < outputs.size(); ++i)
    views.add(outputs[i], PyBUF_WRITABLE, variant.outputs[i].bytes());
}

void run(const Sized &sized, const nb::list &inputs, const nb::list &outputs,
         uint64_t seed, uint64_t step, uint64_t firstSample) {
  Views views(inputs.size() + outputs.size());
  addAll(views, sized.variant, inputs, outputs);
  runInterruptibly(sized.executable,
                   {&sized.variant, views.buffers(), seed, step, firstSample});
}

/// One call of a model whose sizes depend on data. It may take several runs.
struct MeasuredCall {
  MeasuredCall(const Sized &first, const Bounds &fixed,
               const Bounds &remembered)
      : sized(first),
        search(first.executable, first.variant.dims, fixed, remembered) {
    withoutGil([&](PyThreadState *) { return search.start(sized.variant); });
  }

  /// The outputs' real shapes, or None if `sized` has grown for another run.
  nb::object run(const nb::list &inputs, const nb::list &outputs, uint64_t seed,
                 uint64_t step) {
    Views views(inputs.size() + outputs.size());
    addAll(views, sized.variant, inputs, outputs);
    Call call{&sized.variant, views.buffers(), seed, step};
    call.outcome = &outcome;
    withoutGil([&](PyThreadState *state) {
      return search.retry(runInterruptibly(sized.executable, call, state),
                          outcome, sized.variant);
    });
    return outcome.bound < 0 ? nb::cast(outcome.shapes) : nb::none();
  }

  Sized sized;
  BoundSearch search;
  Outcome outcome;
};

/// Counts a model's runs. The GIL guards it.
struct Steps {
  uint64_t take() { return next++; }
  /// Unless another run has taken a later one meanwhile.
  void giveBack(uint64_t step) { next -= next == step + 1; }

  uint64_t next = 0;
};

/// A call on arrays that need no conversion. In Python, checking for that and
/// making the outputs would take as long as a small model runs.
struct DirectCall {
  /// The output or a tuple of them, or None if an input does not fit as it is.
  nb::object run(const nb::tuple &inputs) const {
    const VariantDescription &variant = sized.variant;
    if (inputs.size() != variant.inputs.size())
      return nb::none();
    Views views(inputs.size() + variant.outputs.size());
    for (size_t i = 0; i < inputs.size(); ++i)
      if (!take(inputs[i], inputTypes[i], variant.inputs[i], views))
        return nb::none();
    nb::list outputs;
    for (size_t i = 0; i < variant.outputs.size(); ++i) {
      nb::object output =
          nb::steal(PyObject_CallObject(empty.ptr(), outputTypes[i].ptr()));
      if (!output.is_valid())
        throw nb::python_error();
      views.add(output, PyBUF_WRITABLE, variant.outputs[i].bytes());
      outputs.append(output);
    }
    uint64_t step = steps.take();
    try {
      runInterruptibly(sized.executable,
                       {&variant, views.buffers(), seed, step});
    } catch (...) {
      steps.giveBack(step);
      throw;
    }
    return outputs.size() == 1 ? nb::object(outputs[0]) : nb::tuple(outputs);
  }

  bool take(nb::handle array, nb::handle dtype, const TensorDescription &tensor,
            Views &views) const {
    if (!array.type().is(ndarray) || !nb::getattr(array, dtypeName).is(dtype))
      return false;
    const Py_buffer *view = views.tryAdd(array, PyBUF_ND);
    if (!view) {
      PyErr_Clear();
      return false;
    }
    return std::bit_cast<uintptr_t>(view->buf) % view->itemsize == 0 &&
           std::ranges::equal(std::span(view->shape, view->ndim), tensor.shape);
  }

  const Sized &sized;
  /// A dtype for each input, and a shape and a dtype for each output.
  nb::tuple inputTypes, outputTypes;
  uint64_t seed;
  Steps &steps;
  nb::object ndarray = nb::module_::import_("numpy").attr("ndarray");
  nb::object empty = nb::module_::import_("numpy").attr("empty");
  nb::object dtypeName = nb::steal(PyUnicode_InternFromString("dtype"));
};

/// Holds a tensor that another library lends through DLPack.
struct DeviceArray {
  explicit DeviceArray(nb::handle capsule) {
    if (!nb::try_cast(capsule, array, /*convert=*/false))
      throw nb::value_error("it is not dense and row-major");
  }

  const char *dtype() const {
    // By DLPack's type codes.
    constexpr std::string_view kKinds = "iuf?V?b";
    nb::dlpack::dtype given = array.dtype();
    for (const runtime::ElementType &type : runtime::kElementTypes)
      if (given.code < kKinds.size() && type.kind == kKinds[given.code] &&
          type.bytes * 8 == given.bits && given.lanes == 1)
        return type.name;
    return "of an unknown type";
  }

  nb::ndarray<nb::ro, nb::c_contig> array;
};

struct StreamEvent {
  StreamEvent() = default;
  StreamEvent(const StreamEvent &) = delete;
  ~StreamEvent() { dlc_event_destroy(event); }

  void wait() const {
    withoutGil([&](PyThreadState *) {
      return Status{dlc_event_wait(event), dlc_event_error(event)};
    });
  }

  dlc_event *event = nullptr;
};

std::unique_ptr<StreamEvent> enqueue(const Sized &sized,
                                     const std::vector<uintptr_t> &addresses,
                                     uint64_t seed, uint64_t step,
                                     uintptr_t stream) {
  const VariantDescription &variant = sized.variant;
  if (addresses.size() != variant.inputs.size() + variant.outputs.size())
    throw nb::value_error("the number of arrays differs from the model's");
  std::vector<void *> buffers(addresses.size());
  std::ranges::transform(addresses, buffers.begin(),
                         std::bit_cast<void *, uintptr_t>);
  auto pending = std::make_unique<StreamEvent>();
  withoutGil([&](PyThreadState *) {
    return sized.executable.enqueue({&variant, buffers.data(), seed, step},
                                    std::bit_cast<void *>(stream),
                                    pending->event);
  });
  return pending;
}

template <auto Copy, int Flags>
void copySpan(const DeviceSpan &span, nb::handle other) {
  Views views(1);
  views.add(other, Flags, span.bytes);
  withoutGil([&](PyThreadState *) { return (span.*Copy)(*views.buffers()); });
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
    return openExecutable(handle.session, location, executable);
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
  need.forEachLine(
      [&](const char *name, uint64_t bytes) { report[name] = bytes; });
  return report;
}

template <auto Field> auto describeField(const Executable &executable) {
  return describe(executable.describe().variants.front().*Field);
}

template <auto Field> auto describeSizedField(const Sized &sized) {
  return describe(sized.variant.*Field);
}

nb::list describeDims(const Executable &executable) {
  nb::list described;
  const ModelDescription &model = executable.describe();
  for (const dlc_range &range :
       std::span(model.variants.front().ranges).first(model.firstBound()))
    described.append(nb::make_tuple(model.dimNames[described.size()],
                                    range.input, range.axis));
  return described;
}

/// The lowest and the highest size of each, in the model's order.
nb::dict describeBounds(const Executable &executable) {
  nb::dict described;
  const ModelDescription &model = executable.describe();
  for (size_t dim = model.firstBound(); dim < model.dimNames.size(); ++dim) {
    const dlc_range &range = model.variants.front().ranges[dim];
    described[nb::cast(model.dimNames[dim])] =
        nb::make_tuple(range.lowest, range.highest);
  }
  return described;
}

} // namespace

NB_MODULE(_runtime, module) {
  // A model that is alive at exit is no mistake.
  nb::set_leak_warnings(false);
  module.attr("VERSION") = DLC_VERSION;
  module.attr("MAX_THREADS") = static_cast<int>(DLC_MAX_THREADS);
  module.attr("WIDE_BOUND") = kWideBound;
  module.attr("WIDEST_BOUND") = kWidestBound;

  nb::class_<Executable>(module, "Executable")
      .def("inputs", describeField<&VariantDescription::inputs>)
      .def("outputs", describeField<&VariantDescription::outputs>)
      .def("dims", describeDims)
      .def("bounds", describeBounds)
      .def("measures",
           [](Executable &self) { return self.describe().measures; })
      .def("state_count",
           [](Executable &self) { return self.describe().stateCount; })
      .def("at", atSizes, nb::keep_alive<0, 1>());

  nb::class_<Sized>(module, "Sized")
      .def("inputs", describeSizedField<&VariantDescription::inputs>)
      .def("outputs", describeSizedField<&VariantDescription::outputs>)
      .def("memory", describeSizedField<&VariantDescription::memory>)
      .def("bounds", boundsOf)
      .def("first_bounds", firstBounds)
      .def("prepare", prepare)
      .def("run", run)
      .def("enqueue", enqueue);

  nb::class_<MeasuredCall>(module, "MeasuredCall")
      .def(nb::init<const Sized &, const Bounds &, const Bounds &>(),
           nb::keep_alive<1, 2>())
      .def_ro("sized", &MeasuredCall::sized)
      .def_prop_ro("passed",
                   [](MeasuredCall &self) { return self.outcome.bound; })
      .def("run", &MeasuredCall::run);

  nb::class_<Steps>(module, "Steps")
      .def(nb::init<>())
      .def("take", &Steps::take)
      .def("give_back", &Steps::giveBack);

  nb::class_<DirectCall>(module, "DirectCall")
      .def(nb::init<const Sized &, nb::tuple, nb::tuple, uint64_t, Steps &>(),
           nb::keep_alive<1, 2>(), nb::keep_alive<1, 6>())
      .def("run", &DirectCall::run);

  nb::class_<StreamEvent>(module, "StreamEvent")
      .def("done",
           [](StreamEvent &self) { return dlc_event_is_done(self.event) != 0; })
      .def("wait", &StreamEvent::wait);

  nb::class_<DeviceArray>(module, "DeviceArray")
      .def(nb::init<nb::handle>())
      .def_prop_ro("dtype", &DeviceArray::dtype)
      .def_prop_ro("address",
                   [](DeviceArray &self) {
                     return std::bit_cast<uintptr_t>(self.array.data());
                   })
      .def_prop_ro("shape", [](DeviceArray &self) {
        const int64_t *shape = self.array.shape_ptr();
        return nb::tuple(
            nb::cast(std::vector(shape, shape + self.array.ndim())));
      });

  nb::class_<DeviceSpan>(module, "DeviceSpan")
      .def("__init__",
           [](DeviceSpan *self, const SessionHandle &handle, uint64_t bytes) {
             DeviceSpan span;
             withoutGil([&](PyThreadState *) {
               return DeviceSpan::allocate(handle.session, bytes, span);
             });
             new (self) DeviceSpan(std::move(span));
           })
      .def_ro("nbytes", &DeviceSpan::bytes)
      .def("part",
           [](const DeviceSpan &self, uint64_t offset, uint64_t bytes) {
             if (offset > self.bytes || bytes > self.bytes - offset)
               throw nb::value_error("the part lies outside the span");
             return self.part(offset, bytes);
           })
      .def("copy_from", copySpan<&DeviceSpan::copyFrom, PyBUF_SIMPLE>)
      .def("copy_to", copySpan<&DeviceSpan::copyTo, PyBUF_WRITABLE>);

  nb::class_<SessionHandle>(module, "Session")
      .def("__init__",
           [](SessionHandle *self, int threads, bool checked, uint64_t limit,
              int device) {
             new (self) SessionHandle{
                 createSession({threads, checked, limit, device})};
           })
      .def("open", openModel);
}
