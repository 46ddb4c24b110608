# The code that meets a file's contents is instrumented. MLIR and the back ends
# are not, so this build is for the fuzzers alone.
set(sanitizers -fsanitize=address,undefined -fno-sanitize=vptr
               -fno-sanitize-recover=all)
foreach(library DlcImport DlcDialect DlcRun)
  target_compile_options(${library} PRIVATE ${sanitizers} -fsanitize=fuzzer-no-link)
  set_target_properties(${library} PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
endforeach()

function(dlc_fuzzer name source)
  add_executable(${name} ${source} ScratchFile.cpp)
  target_link_libraries(${name} PRIVATE dlc-mlir ${ARGN})
  target_link_options(${name} PRIVATE ${sanitizers} -fsanitize=fuzzer)
endfunction()

dlc_fuzzer(fuzz-onnx FuzzOnnx.cpp DlcImport DlcTransforms)
dlc_fuzzer(fuzz-arrays FuzzArrays.cpp DlcRun)
target_include_directories(fuzz-arrays PRIVATE ${PROJECT_SOURCE_DIR}/tools/dlc-run)
