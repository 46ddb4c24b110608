# find_package(dlc) gives:
#   dlc::runtime       the runtime library, static, for the system being built for
#   dlc_add_model()    compiles a model as part of the build

cmake_policy(PUSH)
cmake_policy(VERSION 3.20...3.25)

if(NOT TARGET dlc::runtime)
  get_filename_component(_dlc_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  set(_dlc_library "${_dlc_prefix}/lib/libdlc_runtime.a")
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64" AND
     NOT CMAKE_HOST_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
    set(_dlc_library "${_dlc_prefix}/lib/dlc/aarch64/libdlc_runtime.a")
  endif()
  add_library(dlc::runtime STATIC IMPORTED)
  set_target_properties(dlc::runtime PROPERTIES
    IMPORTED_LOCATION "${_dlc_library}"
    INTERFACE_INCLUDE_DIRECTORIES "${_dlc_prefix}/include"
    INTERFACE_LINK_LIBRARIES "pthread;dl")

  add_executable(dlc::compile IMPORTED)
  set_target_properties(dlc::compile PROPERTIES
    IMPORTED_LOCATION "${_dlc_prefix}/bin/dlc-compile")
  unset(_dlc_prefix)
  unset(_dlc_library)
endif()

# dlc_add_model(<target> MODEL <file> [NAME <prefix>] [TARGET <dlc target>]
#               [SHAPES <name>=1x3x224x224...] [DIMS <name>=1..64 <name>=1,8...]
#               [BOUNDS <name>=1000... 1000] [OPTIONS <flag>...] [DEPENDS <file>...])
#
# Makes <target> a static library that holds the model and offers the header
# <prefix>.h, where the prefix is <target> by default. If <target> exists, the
# model is added to it, and the prefix is the file's stem by default.
function(dlc_add_model target)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "MODEL;NAME;TARGET" "SHAPES;DIMS;BOUNDS;OPTIONS;DEPENDS")
  if(NOT ARG_MODEL OR ARG_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "dlc_add_model(${target}) needs MODEL <file>, and takes "
                        "NAME, TARGET, SHAPES, DIMS, BOUNDS, OPTIONS and DEPENDS")
  endif()
  get_filename_component(model "${ARG_MODEL}" ABSOLUTE)
  if(TARGET ${target})
    get_filename_component(name "${model}" NAME_WE)
  else()
    set(name ${target})
    add_library(${target} STATIC)
    set_target_properties(${target} PROPERTIES LINKER_LANGUAGE C)
  endif()
  string(MAKE_C_IDENTIFIER "${name}" name)
  if(ARG_NAME)
    set(name ${ARG_NAME})
  endif()

  if(ARG_TARGET)
    set(machine ${ARG_TARGET})
  elseif(NOT CMAKE_CROSSCOMPILING)
    set(machine host)
  elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
    set(machine aarch64-neon)
  else()
    set(machine x86-64-v3)
  endif()

  list(TRANSFORM ARG_SHAPES PREPEND --shape=)
  list(TRANSFORM ARG_DIMS PREPEND --dim=)
  list(TRANSFORM ARG_BOUNDS PREPEND --bound=)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}.dlc")
  file(MAKE_DIRECTORY "${folder}")
  add_custom_command(
    OUTPUT "${folder}/${name}.o" "${folder}/${name}.h"
    COMMAND dlc::compile "${model}" --emit=obj -o "${folder}/${name}.o" --name=${name}
            --target=${machine} ${ARG_SHAPES} ${ARG_DIMS} ${ARG_BOUNDS} ${ARG_OPTIONS}
    DEPENDS "${model}" ${ARG_DEPENDS} dlc::compile
    COMMENT "Compiling the model ${ARG_MODEL} for ${machine}"
    VERBATIM)
  target_sources(${target} PRIVATE "${folder}/${name}.o" "${folder}/${name}.h")
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${folder}>")
endfunction()

cmake_policy(POP)
