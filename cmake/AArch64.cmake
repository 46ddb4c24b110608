# Builds the runtime and its server for AArch64, into lib/dlc/aarch64.

if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_subdirectory(${PROJECT_SOURCE_DIR}/tools/dlc-serve)
  set_target_properties(dlc_runtime_static PROPERTIES
    ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/dlc/aarch64)
  add_custom_target(dlc-aarch64 DEPENDS dlc-serve)
  return()
endif()

find_program(DLC_AARCH64_CXX aarch64-linux-gnu-g++)
if(NOT DLC_AARCH64_CXX OR DLC_RUNTIME_ONLY)
  message(STATUS "Leaving out the AArch64 runtime, which needs aarch64-linux-gnu-g++")
  add_custom_target(dlc-aarch64)
  return()
endif()

include(ExternalProject)
ExternalProject_Add(dlc-aarch64
  SOURCE_DIR ${PROJECT_SOURCE_DIR}
  PREFIX aarch64
  BINARY_DIR aarch64/build
  CMAKE_ARGS
    -DDLC_RUNTIME_ONLY=ON -DBUILD_TESTING=OFF -DCMAKE_BUILD_TYPE=Release
    -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64
    -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_CXX_COMPILER=${DLC_AARCH64_CXX}
    # The host's flags, from the environment, do not suit the cross compiler.
    -DCMAKE_C_FLAGS= -DCMAKE_CXX_FLAGS= -DCMAKE_EXE_LINKER_FLAGS=
  BUILD_COMMAND ${CMAKE_COMMAND} --build . --target dlc-serve
  BUILD_ALWAYS ON
  INSTALL_COMMAND ${CMAKE_COMMAND} -E make_directory ${PROJECT_BINARY_DIR}/lib/dlc/aarch64
  COMMAND ${CMAKE_COMMAND} -E copy_if_different
    lib/dlc/aarch64/dlc-serve lib/dlc/aarch64/libdlc_runtime.a
    ${PROJECT_BINARY_DIR}/lib/dlc/aarch64
  LOG_CONFIGURE ON LOG_BUILD ON LOG_OUTPUT_ON_FAILURE ON)
install(DIRECTORY ${PROJECT_BINARY_DIR}/lib/dlc/aarch64 DESTINATION lib/dlc
  USE_SOURCE_PERMISSIONS)
