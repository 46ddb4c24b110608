# `./dev test` runs every program named dlc-*-tests.
if(NOT BUILD_TESTING)
  return()
endif()
find_package(GTest CONFIG QUIET)
if(NOT GTest_FOUND)
  message(STATUS "Leaving out the unit tests, which need GoogleTest")
  return()
endif()

add_subdirectory(Runtime)
if(NOT DLC_RUNTIME_ONLY)
  add_subdirectory(Dialect)
endif()
