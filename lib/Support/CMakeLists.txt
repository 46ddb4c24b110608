dlc_compiler_library(DlcSupport Diagnostics.cpp Files.cpp OutputSet.cpp)
