dlc_tablegen(DlcKernelEnumsGen KernelEnums.td
  KernelEnums.h.inc -gen-enum-decls KernelEnums.cpp.inc -gen-enum-defs)
dlc_tablegen(DlcKernelOpsGen KernelOps.td
  KernelDialect.h.inc "-gen-dialect-decls -dialect=dlck"
  KernelDialect.cpp.inc "-gen-dialect-defs -dialect=dlck"
  KernelAttrs.h.inc "-gen-attrdef-decls -attrdefs-dialect=dlck"
  KernelAttrs.cpp.inc "-gen-attrdef-defs -attrdefs-dialect=dlck"
  KernelOps.h.inc "-gen-op-decls -op-include-regex=^dlck"
  KernelOps.cpp.inc "-gen-op-defs -op-include-regex=^dlck")
dlc_tablegen(DlcCodegenPassesGen Passes.td
  Passes.h.inc "-gen-pass-decls -name Codegen")
dlc_tablegen(DlcGpuPassesGen GpuPasses.td
  GpuPasses.h.inc "-gen-pass-decls -name Gpu")
