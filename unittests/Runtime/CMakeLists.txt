# Models written in C, so that the runtime is tested without the compiler.
function(add_test_model name)
  add_library(test-model-${name} MODULE TestModel.c)
  target_include_directories(test-model-${name} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_compile_definitions(test-model-${name} PRIVATE ${ARGN})
  target_link_options(test-model-${name} PRIVATE LINKER:--entry=info)
  set_target_properties(test-model-${name} PROPERTIES
    PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY models)
  add_dependencies(dlc-runtime-tests test-model-${name})
endfunction()

add_executable(dlc-runtime-tests
  CheckedRunTest.cpp
  EventTest.cpp
  LoadTest.cpp
  MachineTest.cpp
  PoolTest.cpp
  RunTest.cpp)
target_link_libraries(dlc-runtime-tests PRIVATE dlc_runtime_static GTest::gtest_main)
target_include_directories(dlc-runtime-tests PRIVATE ${PROJECT_SOURCE_DIR}/lib/Runtime)
target_precompile_headers(dlc-runtime-tests PRIVATE Fixture.h)
target_compile_options(dlc-runtime-tests PRIVATE -O0)
target_compile_definitions(dlc-runtime-tests PRIVATE
  MODELS="${CMAKE_CURRENT_BINARY_DIR}/models")

add_test_model(twice FACTOR=2)
add_test_model(thrice FACTOR=3)
add_test_model(side FACTOR=0)
add_test_model(future FACTOR=2 VERSION=99)
add_test_model(exotic FACTOR=2 SUPPORTED=0)
