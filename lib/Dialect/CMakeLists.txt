dlc_compiler_library(DlcDialect
  Constants.cpp
  Dialect.cpp
  LinearMap.cpp
  PinnedOps.cpp)
