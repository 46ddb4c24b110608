# The runtime needs libc alone: no LLVM, and nothing from the C++ library.
find_package(Threads REQUIRED)

add_library(DlcRuntimeObjects OBJECT
  Buffer.cpp
  CheckedRun.cpp
  Context.cpp
  Event.cpp
  Machine.cpp
  Mapping.cpp
  Model.cpp
  Pool.cpp
  Run.cpp
  Sizes.cpp
  WeightsFile.cpp
  Cuda/Device.cpp
  Cuda/Driver.cpp
  Cuda/Memory.cpp
  Cuda/Places.cpp
  Cuda/Resident.cpp
  Cuda/Runner.cpp
  Cuda/Weights.cpp)
target_include_directories(DlcRuntimeObjects PRIVATE . ${PROJECT_SOURCE_DIR}/include)
target_compile_options(DlcRuntimeObjects PRIVATE -fno-exceptions -fno-rtti)

add_library(dlc_runtime SHARED $<TARGET_OBJECTS:DlcRuntimeObjects>)
add_library(dlc_runtime_static STATIC $<TARGET_OBJECTS:DlcRuntimeObjects>)
foreach(library dlc_runtime dlc_runtime_static)
  target_include_directories(${library} INTERFACE ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${library} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  set_target_properties(${library} PROPERTIES OUTPUT_NAME dlc_runtime)
endforeach()
# Sleeping workers must not lose their code to a dlclose.
target_link_options(dlc_runtime PRIVATE LINKER:-z,nodelete LINKER:--as-needed
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
