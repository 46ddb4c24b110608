find_library(ZIP_LIBRARY zip REQUIRED)
find_path(ZIP_INCLUDE_DIR zip.h REQUIRED)

dlc_compiler_library(DlcRun
  Accuracy.cpp
  Check.cpp
  Feeds.cpp
  Job.cpp
  Npy.cpp
  Peak.cpp
  Record.cpp
  Slices.cpp
  HostTensor.cpp
  Timing.cpp
  Variants.cpp
  LINK DlcTool ${ZIP_LIBRARY})
set_source_files_properties(Peak.cpp PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
target_include_directories(DlcRun SYSTEM PRIVATE ${ZIP_INCLUDE_DIR})

dlc_compiler_tool(dlc-run dlc-run.cpp LINK DlcRun)
