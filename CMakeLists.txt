cmake_minimum_required(VERSION 3.25)
project(dlc VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# The compiler folds constants, so its own arithmetic must not be contracted.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wno-unused-parameter
                    -Wno-missing-field-initializers)

include(GNUInstallDirs)

option(DLC_RUNTIME_ONLY "Build the runtime alone, which needs no LLVM" OFF)
add_subdirectory(lib/Runtime)
add_subdirectory(lib/Execution)
include(cmake/AArch64.cmake)
if(DLC_RUNTIME_ONLY)
  return()
endif()

include(cmake/CompilerLibrary.cmake)

add_subdirectory(include/dlc/Dialect)
add_subdirectory(include/dlc/Transforms)
add_subdirectory(include/dlc/Codegen)
add_subdirectory(lib/Support)
add_subdirectory(lib/Dialect)
add_subdirectory(lib/Codegen)
add_subdirectory(lib/Reference)
add_subdirectory(lib/Transforms)
add_subdirectory(lib/Import)
add_subdirectory(lib/Driver)
add_subdirectory(tools/dlc-opt)
add_subdirectory(tools/Common)
add_subdirectory(tools/dlc-compile)
add_subdirectory(tools/dlc-run)
add_subdirectory(python)
add_subdirectory(test)

option(DLC_FUZZ "Build the libFuzzer targets, and instrument what they test" OFF)
if(DLC_FUZZ)
  add_subdirectory(fuzz)
endif()
