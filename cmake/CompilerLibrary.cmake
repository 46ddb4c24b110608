# Finds LLVM and MLIR, and defines how the parts of dlc that use them are built.
# The runtime uses none of this.

find_package(MLIR 22.1 CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
if(NOT MLIR_FOUND)
  message(FATAL_ERROR "MLIR 22 was not found. On Debian, `./dev setup` installs it.")
endif()
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)

add_library(dlc-mlir INTERFACE)
target_include_directories(dlc-mlir INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_include_directories(dlc-mlir SYSTEM INTERFACE
  ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS} ${PROJECT_BINARY_DIR}/include)
# Compiling a model is time spent in LLVM's own libraries, so -O1 loses little
# and builds dlc much sooner. Assertions stay on: a stop beats a wrong number.
target_compile_options(dlc-mlir INTERFACE -O1 -UNDEBUG -fno-exceptions)
target_link_libraries(dlc-mlir INTERFACE MLIR LLVM)

add_library(dlc-pch OBJECT ${PROJECT_SOURCE_DIR}/lib/Support/Precompiled.cpp)
target_link_libraries(dlc-pch PRIVATE dlc-mlir)
target_precompile_headers(dlc-pch PRIVATE
  <llvm/Support/FormatVariadic.h>
  <mlir/Dialect/Arith/IR/Arith.h>
  <mlir/Dialect/Func/IR/FuncOps.h>
  <mlir/IR/ImplicitLocOpBuilder.h>
  <mlir/IR/PatternMatch.h>
  <mlir/Pass/PassManager.h>
  <mlir/Pass/Pass.h>)

# Checkouts share their objects through ccache. A precompiled header holds its
# own paths, so it is never cached, and ccache reads the .sum file in its place.
find_program(DLC_CCACHE ccache)
if(DLC_CCACHE AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  get_target_property(headers dlc-pch PRECOMPILE_HEADERS)
  file(CONFIGURE OUTPUT CMakeFiles/dlc-pch.dir/cmake_pch.hxx.pch.sum
       CONTENT "${LLVM_PACKAGE_VERSION} ${headers}")
  # CMake's default also names the header, by a path that ccache takes literally.
  set(CMAKE_CXX_COMPILE_OPTIONS_USE_PCH -Xclang -include-pch -Xclang <PCH_FILE>)
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
      CCACHE_DEPEND=1 CCACHE_PCH_EXTSUM=1
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
      ${DLC_CCACHE})
endif()

# dlc_tablegen(NAME FILE.td OUTPUT "FLAGS" [OUTPUT "FLAGS"]...)
function(dlc_tablegen name definitions)
  set(LLVM_TARGET_DEFINITIONS ${definitions})
  set(LLVM_TABLEGEN_FLAGS -I${MLIR_INCLUDE_DIRS} -I${PROJECT_SOURCE_DIR}/include)
  while(ARGN)
    list(POP_FRONT ARGN output flags)
    separate_arguments(flags)
    tablegen(MLIR ${output} ${flags})
  endwhile()
  add_custom_target(${name} DEPENDS ${TABLEGEN_OUTPUT})
  add_dependencies(dlc-mlir ${name})
endfunction()

# dlc_compiler_library(NAME SOURCE... [LINK LIBRARY...])
function(dlc_compiler_library name)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  add_library(${name} STATIC ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PUBLIC dlc-mlir ${ARG_LINK})
  target_precompile_headers(${name} REUSE_FROM dlc-pch)
  set_property(GLOBAL APPEND PROPERTY DLC_COMPILER_LIBRARIES ${name})
endfunction()

# dlc_compiler_tool(NAME SOURCE... [LINK LIBRARY...])
function(dlc_compiler_tool name)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  add_executable(${name} ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE dlc-mlir ${ARG_LINK})
  set_target_properties(${name} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endfunction()
