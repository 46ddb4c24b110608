# A cached model is used only by the very compiler that made it.
get_property(libraries GLOBAL PROPERTY DLC_COMPILER_LIBRARIES)
list(APPEND libraries DlcImport)
list(TRANSFORM libraries REPLACE "(.+)" "$<TARGET_FILE:\\1>" OUTPUT_VARIABLE files)
add_custom_command(OUTPUT CompilerBuild.cpp
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=CompilerBuild.cpp -DSEED=${LLVM_PACKAGE_VERSION}
    "-DLIBRARIES=${files}" -P ${CMAKE_CURRENT_SOURCE_DIR}/HashBuild.cmake
  DEPENDS ${libraries} HashBuild.cmake
  VERBATIM)
set_source_files_properties(CompilerBuild.cpp Tool.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
set_source_files_properties(Tool.cpp PROPERTIES
  COMPILE_DEFINITIONS DLC_VERSION="${PROJECT_VERSION}")

dlc_compiler_library(DlcTool
  CompilerBuild.cpp
  Flags.cpp
  Progress.cpp
  Tool.cpp
  LINK DlcDriver)
target_include_directories(DlcTool INTERFACE .)
