dlc_compiler_library(DlcDriver
  Bindings.cpp
  Cache.cpp
  CachedKernels.cpp
  CachedSource.cpp
  Compiler.cpp
  ModelFiles.cpp
  Probes.cpp
  ReferenceExecutable.cpp
  Servers.cpp
  Signature.cpp
  Step.cpp
  LINK DlcCodegen DlcExecution DlcImport DlcReference DlcSupport DlcTransforms)
