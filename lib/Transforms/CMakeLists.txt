dlc_compiler_library(DlcTransforms
  CheckPinned.cpp
  FoldConstants.cpp
  Pipeline.cpp
  LINK DlcDialect DlcReference)
