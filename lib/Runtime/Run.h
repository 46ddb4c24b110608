// One call of a model, whose buffers have been checked.
#ifndef DLC_RUNTIME_RUN_H
#define DLC_RUNTIME_RUN_H

#include "Sizes.h"

namespace dlc::runtime {

struct Run {
  const dlc_model *model = nullptr;
  Sizes sizes;
  dlc_run_options options{};
  /// Stands in if the caller gives none.
  dlc_outcome ownOutcome{sizeof ownOutcome};
  /// The inputs, then the outputs.
  Array<void *> buffers;

  /// Takes the options of `context`, and reports to it.
  dlc_status bind(const dlc_model *model, dlc_context &context,
                  const dlc_buffer *inputs, const dlc_buffer *outputs);

  /// Returns when every output is written. No other run may be using `context`.
  dlc_status execute(dlc_context &context, Message &error) const;

  /// Words what the model's own code has returned, and passes it on.
  dlc_status explain(dlc_status status, Message &error) const;
};

dlc_status prepare(const dlc_model &model, const dlc_sized_variant &sized,
                   dlc_context &context, Message &error);

} // namespace dlc::runtime

#endif // DLC_RUNTIME_RUN_H
