#ifndef DLC_RUNTIME_MODEL_H
#define DLC_RUNTIME_MODEL_H

#include "Cuda/Resident.h"
#include "WeightsFile.h"
#include "dlc/Runtime/runtime.h"

struct dlc_model {
  dlc_model();
  ~dlc_model();

  /// Unlike its address, no later model has this.
  const uint64_t serial;
  void *library = nullptr;
  const dlc_model_info *info = nullptr;
  const void *weights = nullptr;
  dlc::runtime::WeightsFile *weightsFile = nullptr;

  /// The caller's, and one for each submitted run that has not ended.
  mutable std::atomic<int> references = 1;
  mutable dlc::runtime::Mutex residentsMutex;
  mutable dlc::runtime::cuda::Resident *residents = nullptr;
};

#endif // DLC_RUNTIME_MODEL_H
