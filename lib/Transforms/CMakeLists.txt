dlc_compiler_library(DlcTransforms
  CheckPinned.cpp
  Evaluate.cpp
  Exponentials.cpp
  FoldBatchNorm.cpp
  FoldConstants.cpp
  LowerContractions.cpp
  LowerElementwise.cpp
  LowerMovement.cpp
  LowerReductions.cpp
  Lowering.cpp
  MapBuilder.cpp
  Order.cpp
  Pipeline.cpp
  Scalar.cpp
  LINK DlcDialect DlcReference)
