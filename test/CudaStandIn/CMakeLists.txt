# A libcuda.so.1 for tests, which interprets PTX. It is never installed.
add_library(cuda-stand-in SHARED Api.cpp Grid.cpp Instructions.cpp Parser.cpp)
set_target_properties(cuda-stand-in PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 CXX_VISIBILITY_PRESET hidden
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/stand-in)
target_compile_options(cuda-stand-in PRIVATE -O2)
