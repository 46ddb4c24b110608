# Names every missing build dependency at once, with the command that installs it.

set(missing)
function(dlc_require package kind name)
  cmake_language(CALL find_${kind} found ${name} NO_CACHE
    HINTS ${MLIR_DIR}/../../.. /usr/lib/llvm-22 PATH_SUFFIXES include bin)
  if(NOT found)
    set(missing ${missing} ${package} PARENT_SCOPE)
  endif()
endfunction()

dlc_require(clang-22 program clang-22)
dlc_require(llvm-22-dev path llvm/IR/Module.h)
dlc_require(libmlir-22-dev path mlir/IR/MLIRContext.h)
dlc_require(mlir-22-tools program mlir-tblgen)
dlc_require(liblld-22-dev path lld/Common/Driver.h)
dlc_require(libprotobuf-dev path google/protobuf/message_lite.h)
dlc_require(protobuf-compiler program protoc)
dlc_require(libonnx-dev path onnx/onnx.proto)
dlc_require(libzip-dev path zip.h)

if(missing)
  list(JOIN missing " " packages)
  message(FATAL_ERROR
    " Building dlc needs packages that were not found. On Debian:\n"
    "   sudo apt install ${packages}\n"
    " For other systems, see docs/install.md.")
endif()
