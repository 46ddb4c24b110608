#ifndef DLC_RUNTIME_MODEL_H
#define DLC_RUNTIME_MODEL_H

#include "Mapping.h"
#include "dlc/Runtime/runtime.h"

struct dlc_model {
  ~dlc_model();

  void *library = nullptr;
  const dlc_model_info *info = nullptr;
  const void *weights = nullptr;
  dlc::runtime::Mapping weightsFile;
};

#endif // DLC_RUNTIME_MODEL_H
