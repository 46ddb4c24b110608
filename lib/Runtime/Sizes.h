// A model at one set of sizes.
#ifndef DLC_RUNTIME_SIZES_H
#define DLC_RUNTIME_SIZES_H

#include "Heap.h"
#include "dlc/Runtime/Message.h"
#include "dlc/Runtime/runtime.h"

namespace dlc::runtime {

/// Holds the latest answer. It serves models with and without ranges alike.
class Sizes {
public:
  /// Null unless the latest answer was for `model`.
  const dlc_sized_variant *latest(const dlc_model &model) const;
  const dlc_sized_variant &operator*() const { return *sized; }
  const dlc_sized_variant *operator->() const { return sized; }

  /// `dims` has a size for each of the model's dimensions.
  dlc_status setTo(const dlc_model &model, const int64_t *dims, Message &error);

  /// The sizes that `inputs` have if they are for variant `number`, and then
  /// `bounds`, or the highest for null. The others are the variant's own, so
  /// the inputs may still not fit.
  dlc_status readOff(const dlc_model &model, uint64_t number,
                     const dlc_buffer *inputs, const int64_t *bounds,
                     Message &error);

  /// Whether the latest answer is for `model` with such `bounds`.
  bool hasBounds(const dlc_model &model, const int64_t *bounds) const;

  /// Why sizes were last refused, in the model's own words.
  const char *refusal = nullptr;

private:
  dlc_status reserve(const dlc_model_info &info, Message &error);
  /// False, with a `refusal`, if the model cannot run at `wanted`.
  bool evaluate(const dlc_model &model);
  void takeWhole(const dlc_model &model, uint64_t number);

  uint64_t modelSerial = 0;
  const dlc_sized_variant *sized = nullptr;
  Array<int64_t> wanted, storage;
  dlc_sized_variant whole{};
};

} // namespace dlc::runtime

#endif // DLC_RUNTIME_SIZES_H
