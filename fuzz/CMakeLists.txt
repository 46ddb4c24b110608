# Each fuzzer compiles the code that meets a file's contents once more, with
# sanitizers, and takes the rest from the plain libraries.
set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize=vptr
               -fno-sanitize-recover=all)

# Only for clang-tidy, which needs these files' flags but not the second copies.
add_library(fuzz-drivers OBJECT EXCLUDE_FROM_ALL
  FuzzArrays.cpp FuzzOnnx.cpp MutateOnnx.cpp ScratchFile.cpp)
target_link_libraries(fuzz-drivers PRIVATE dlc-mlir DlcOnnxSchema)
target_include_directories(fuzz-drivers PRIVATE ${PROJECT_SOURCE_DIR}/tools/dlc-run)

function(dlc_fuzzer name)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  add_executable(${name} EXCLUDE_FROM_ALL ScratchFile.cpp ${ARG_UNPARSED_ARGUMENTS})
  set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_compile_options(${name} PRIVATE ${sanitizers})
  target_link_options(${name} PRIVATE ${sanitizers})
  target_link_libraries(${name} PRIVATE dlc-mlir DlcSupport ${ARG_LINK})
endfunction()

set(lib ${PROJECT_SOURCE_DIR}/lib)
get_target_property(importer DlcImport SOURCES)
list(TRANSFORM importer PREPEND ${lib}/Import/)
dlc_fuzzer(fuzz-onnx FuzzOnnx.cpp MutateOnnx.cpp ${importer}
  ${lib}/Dialect/CompositeOps.cpp ${lib}/Dialect/Tensor.cpp ${lib}/Dialect/TensorBuilder.cpp
  ${lib}/Dialect/LayerOps.cpp ${lib}/Dialect/MovementOps.cpp ${lib}/Dialect/WindowOps.cpp
  LINK DlcTransforms DlcOnnxSchema dlc-exceptions)
target_include_directories(fuzz-onnx PRIVATE ${lib}/Import)
target_precompile_headers(fuzz-onnx PRIVATE $<TARGET_PROPERTY:DlcImport,PRECOMPILE_HEADERS>)

set(run ${PROJECT_SOURCE_DIR}/tools/dlc-run)
dlc_fuzzer(fuzz-arrays FuzzArrays.cpp ${run}/Npy.cpp ${run}/HostTensor.cpp LINK DlcRun)
target_include_directories(fuzz-arrays PRIVATE ${run})
