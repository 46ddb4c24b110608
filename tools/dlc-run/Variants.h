// Which of a model's variants fits the feeds and the flags, and at what sizes.
#ifndef DLC_RUN_VARIANTS_H
#define DLC_RUN_VARIANTS_H

#include "Job.h"

namespace dlc {

/// Finds what it can before the time is spent on compiling.
llvm::Error checkFeeds(const Signature &signature, const JobOptions &options);

/// The first variant that has the sizes asked for, at those sizes.
llvm::Expected<VariantDescription> chooseVariant(Executable &executable,
                                                 const JobOptions &options);

} // namespace dlc

#endif // DLC_RUN_VARIANTS_H
