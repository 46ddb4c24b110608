dlc_compiler_library(DlcSupport Files.cpp)
