// Element types and sizes, for C++ code around the runtime. Not installed.
#ifndef DLC_RUNTIME_TENSORS_H
#define DLC_RUNTIME_TENSORS_H

#include "dlc/Runtime/DeviceCode.h"
#include "dlc/Runtime/State.h"

#include <algorithm>

namespace dlc::runtime {

struct ElementType {
  dlc_element_type code;
  /// As NumPy spells it.
  const char *name;
  /// 'f', 'i', 'u' or 'b' as in NumPy, which stores most types of `ml_dtypes`
  /// as 'V'.
  char kind;
  unsigned bytes;
};

inline constexpr ElementType kElementTypes[] = {
    {DLC_F32, "float32", 'f', 4},
    {DLC_F64, "float64", 'f', 8},
    {DLC_F16, "float16", 'f', 2},
    {DLC_BF16, "bfloat16", 'V', 2},
    {DLC_I8, "int8", 'i', 1},
    {DLC_I16, "int16", 'i', 2},
    {DLC_I32, "int32", 'i', 4},
    {DLC_I64, "int64", 'i', 8},
    {DLC_U8, "uint8", 'u', 1},
    {DLC_U16, "uint16", 'u', 2},
    {DLC_U32, "uint32", 'u', 4},
    {DLC_U64, "uint64", 'u', 8},
    {DLC_BOOL, "bool", 'b', 1},
    {DLC_F8_E4M3FN, "float8_e4m3fn", 'V', 1},
    {DLC_F8_E4M3FNUZ, "float8_e4m3fnuz", 'V', 1},
    {DLC_F8_E5M2, "float8_e5m2", 'f', 1},
    {DLC_F8_E5M2FNUZ, "float8_e5m2fnuz", 'V', 1},
    {DLC_F8_E8M0, "float8_e8m0fnu", 'V', 1},
    {DLC_F4_E2M1, "float4_e2m1fn", 'V', 1},
    {DLC_I4, "int4", 'V', 1},
    {DLC_U4, "uint4", 'V', 1},
    {DLC_I2, "int2", 'V', 1},
    {DLC_U2, "uint2", 'V', 1}};

inline const ElementType &elementType(uint64_t code) {
  static constexpr ElementType unknown = {{}, "unknown", '?', 1};
  for (const ElementType &type : kElementTypes)
    if (type.code == code)
      return type;
  return unknown;
}

/// The bytes of one run. The workspace and the stack are for all the threads.
struct MemoryNeed {
  uint64_t inputs = 0, outputs = 0, weights = 0, code = 0, workspace = 0,
           stack = 0;
  /// What a GPU holds of the above, with the padding between tensors.
  uint64_t device = 0;

  uint64_t total() const {
    return inputs + outputs + weights + code + workspace + stack;
  }

  /// Calls `visit(name, bytes)` for each line of a report.
  template <typename Visit> void forEachLine(Visit visit) const {
    visit("inputs", inputs);
    visit("outputs", outputs);
    visit("weights", weights);
    visit("code", code);
    visit("workspace", workspace);
    visit("stack", stack);
    visit("total", total());
    if (device != 0)
      visit("device", device);
  }
};

inline uint64_t stateCount(const dlc_model_info &model) {
  const dlc_tensor_info *inputs = model.variants->tensors;
  return countState(
      model.input_count, model.output_count,
      [&](size_t input) { return inputs[input].name; },
      [&](size_t output) { return inputs[model.input_count + output].name; },
      [&](size_t output, size_t input) {
        return dlc_input_updated_by(&model, output) == int64_t(input);
      });
}

/// State counts once, among the inputs.
inline MemoryNeed memoryNeed(const dlc_model_info &model,
                             const dlc_sized_variant &sized, int threads) {
  const dlc_variant_info &variant = sized.variant;
  MemoryNeed need;
  uint64_t count = model.input_count + model.output_count - stateCount(model);
  for (uint64_t i = 0; i < count; ++i)
    (i < model.input_count ? need.inputs : need.outputs) +=
        variant.tensors[i].bytes;
  need.weights = sized.weights_bytes;
  need.code = model.code_bytes;
  need.workspace =
      std::max<uint64_t>(variant.shared_bytes + threads * variant.thread_bytes,
                         DLC_WORKSPACE_ALIGNMENT);
  need.stack = threads * model.stack_bytes;
  if (model.device_code)
    need.device = model.weights_header.bytes +
                  (variant.program ? deviceProgram(variant).arenaBytes
                                   : dlc_ranges_of(&model)->device_bytes);
  return need;
}

inline uint64_t boundCount(const dlc_model_info &model) {
  const dlc_flow_model_info *flow = dlc_flow_of(&model);
  return flow ? flow->bound_count : 0;
}

/// A variant as the model lists it. Where it has ranges, its figures are bounds
/// and it has no program.
inline dlc_sized_variant wholeVariant(const dlc_model_info &model,
                                      uint64_t number) {
  dlc_sized_variant whole{model.variants[number], number,
                          model.weights_header.bytes};
  if (dlc_ranges_of(&model))
    whole.variant.program = nullptr;
  return whole;
}

} // namespace dlc::runtime

#endif // DLC_RUNTIME_TENSORS_H
