find_library(ZIP_LIBRARY zip)
find_path(ZIP_INCLUDE_DIR zip.h)
if(NOT ZIP_LIBRARY OR NOT ZIP_INCLUDE_DIR)
  message(FATAL_ERROR "libzip was not found. On Debian: apt install libzip-dev")
endif()

dlc_compiler_library(DlcRun
  Job.cpp
  Npy.cpp
  Tensor.cpp
  LINK DlcTool ${ZIP_LIBRARY})
target_include_directories(DlcRun SYSTEM PRIVATE ${ZIP_INCLUDE_DIR})

dlc_compiler_tool(dlc-run dlc-run.cpp LINK DlcRun)
