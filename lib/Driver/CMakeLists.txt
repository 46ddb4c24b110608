dlc_compiler_library(DlcDriver
  Cache.cpp
  CachedSource.cpp
  Compiler.cpp
  Diagnostics.cpp
  Manifest.cpp
  ReferenceExecutable.cpp
  Servers.cpp
  Signature.cpp
  LINK DlcExecution DlcReference DlcSupport DlcTransforms)

# Until both libraries are in the tree, only .mlir on the reference target runs.
foreach(library Codegen Import)
  if(EXISTS ${PROJECT_SOURCE_DIR}/lib/${library}/CMakeLists.txt)
    target_link_libraries(DlcDriver PUBLIC Dlc${library})
  else()
    target_link_options(DlcDriver INTERFACE LINKER:--unresolved-symbols=ignore-all)
  endif()
endforeach()
