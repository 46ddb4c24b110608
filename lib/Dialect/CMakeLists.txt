dlc_compiler_library(DlcDialect
  Capacities.cpp
  CompositeOps.cpp
  ConstantSweeper.cpp
  Constants.cpp
  Dialect.cpp
  ElementTypes.cpp
  ElementwiseOps.cpp
  Extent.cpp
  ExtentAttrs.cpp
  ExtentBounds.cpp
  LayerOps.cpp
  LinearMap.cpp
  MovementOps.cpp
  NetworkOps.cpp
  Polynomial.cpp
  Program.cpp
  ProgramOps.cpp
  Scopes.cpp
  ShapeRules.cpp
  Sizes.cpp
  SortOps.cpp
  Tensor.cpp
  TensorBuilder.cpp
  TrainingOps.cpp
  WindowOps.cpp
  PinnedOps.cpp)

# The importer's refusals are exceptions, and they pass through these.
set_source_files_properties(Tensor.cpp TensorBuilder.cpp PROPERTIES
  COMPILE_OPTIONS -fexceptions SKIP_PRECOMPILE_HEADERS ON)
