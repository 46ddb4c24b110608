dlc_compiler_library(DlcReference
  Chunk.cpp
  Evaluate.cpp
  Interpreter.cpp
  Map.cpp
  ScalarOps.cpp
  Sorts.cpp
  Sums.cpp
  LINK DlcDialect)

# Unlike the rest of the compiler, these loops touch every weight. A source's
# own options come after the target's.
set_source_files_properties(Chunk.cpp Map.cpp ScalarOps.cpp Sorts.cpp Sums.cpp
  PROPERTIES COMPILE_OPTIONS "-O2;-fno-math-errno" SKIP_PRECOMPILE_HEADERS ON)
