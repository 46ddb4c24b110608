# A newer protobuf needs Abseil, which only its own package file says.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf REQUIRED)
endif()
find_file(ONNX_SCHEMA onnx/onnx.proto REQUIRED)

add_library(DlcOnnxSchema STATIC)
foreach(schema ${ONNX_SCHEMA} ${CMAKE_CURRENT_SOURCE_DIR}/later_fields.proto)
  cmake_path(GET schema STEM name)
  cmake_path(GET schema PARENT_PATH folder)
  add_custom_command(OUTPUT ${name}.pb.cc ${name}.pb.h DEPENDS ${schema}
    COMMAND protobuf::protoc --cpp_out=. -I${folder} ${schema})
  target_sources(DlcOnnxSchema PRIVATE ${name}.pb.cc)
endforeach()
target_compile_options(DlcOnnxSchema PRIVATE -O1 -w)
target_include_directories(DlcOnnxSchema SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(DlcOnnxSchema PUBLIC protobuf::libprotobuf-lite)

# Import alone uses exceptions (see Refusal.h), so it has its own precompiled
# header. As a library linked last, the flag overrides that of dlc-mlir.
add_library(dlc-exceptions INTERFACE)
target_compile_options(dlc-exceptions INTERFACE -fexceptions)

add_library(DlcImport STATIC
  Agreement.cpp
  Conditions.cpp
  Deciders.cpp
  Elements.cpp
  Functions.cpp
  Graph.cpp
  Inputs.cpp
  Known.cpp
  Loops.cpp
  Measures.cpp
  Model.cpp
  Node.cpp
  Onnx.cpp
  RealExtent.cpp
  Regions.cpp
  Rules.cpp
  Scope.cpp
  ShapeArithmetic.cpp
  Sort.cpp
  Rules/Activations.cpp
  Rules/Arithmetic.cpp
  Rules/Attention.cpp
  Rules/BlockWeights.cpp
  Rules/Casts.cpp
  Rules/Classical.cpp
  Rules/ControlFlow.cpp
  Rules/Fourier.cpp
  Rules/FusedAttention.cpp
  Rules/FusedLayers.cpp
  Rules/Gradients.cpp
  Rules/Indexing.cpp
  Rules/Positions.cpp
  Rules/LinearAttention.cpp
  Rules/Loop.cpp
  Rules/Losses.cpp
  Rules/Matrices.cpp
  Rules/Movement.cpp
  Rules/Normalization.cpp
  Rules/Quantization.cpp
  Rules/QuantizedLayers.cpp
  Rules/QuantizedProducts.cpp
  Rules/Random.cpp
  Rules/Recurrent.cpp
  Rules/Reductions.cpp
  Rules/Resize.cpp
  Rules/RoiAlign.cpp
  Rules/Sampling.cpp
  Rules/Sequences.cpp
  Rules/Sorting.cpp
  Rules/Slicing.cpp
  Rules/Sources.cpp
  Rules/Spectra.cpp
  Rules/Taps.cpp
  Rules/Suppression.cpp
  Rules/Windows.cpp)
target_include_directories(DlcImport PRIVATE .)
target_link_libraries(DlcImport PUBLIC dlc-mlir
  PRIVATE DlcTransforms DlcDialect DlcSupport DlcOnnxSchema dlc-exceptions)
target_precompile_headers(DlcImport PRIVATE
  <dlc/Dialect/Sizes.h>
  <dlc/Dialect/Tensor.h>
  <llvm/Support/FormatVariadic.h>
  <onnx.pb.h>)
