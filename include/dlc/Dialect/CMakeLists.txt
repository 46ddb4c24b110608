dlc_tablegen(DlcDialectGen Dialect.td
  Dialect.h.inc "-gen-dialect-decls -dialect=dlc"
  Dialect.cpp.inc "-gen-dialect-defs -dialect=dlc"
  Attrs.h.inc "-gen-attrdef-decls -attrdefs-dialect=dlc"
  Attrs.cpp.inc "-gen-attrdef-defs -attrdefs-dialect=dlc")
dlc_tablegen(DlcPinnedOpsGen PinnedOps.td
  PinnedOps.h.inc -gen-op-decls PinnedOps.cpp.inc -gen-op-defs
  PinnedEnums.h.inc -gen-enum-decls PinnedEnums.cpp.inc -gen-enum-defs)
dlc_tablegen(DlcNetworkOpsGen NetworkOps.td
  NetworkOps.h.inc -gen-op-decls NetworkOps.cpp.inc -gen-op-defs
  NetworkEnums.h.inc -gen-enum-decls NetworkEnums.cpp.inc -gen-enum-defs)
dlc_tablegen(DlcCompositeOpsGen CompositeOps.td
  CompositeOps.h.inc -gen-op-decls CompositeOps.cpp.inc -gen-op-defs)
dlc_tablegen(DlcSortOpsGen SortOps.td
  SortOps.h.inc -gen-op-decls SortOps.cpp.inc -gen-op-defs)
