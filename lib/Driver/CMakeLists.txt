dlc_compiler_library(DlcDriver
  Cache.cpp
  CachedSource.cpp
  Compiler.cpp
  Diagnostics.cpp
  Manifest.cpp
  Probes.cpp
  ReferenceExecutable.cpp
  Servers.cpp
  Signature.cpp
  LINK DlcCodegen DlcExecution DlcImport DlcReference DlcSupport DlcTransforms)
