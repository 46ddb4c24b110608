dlc_compiler_tool(dlc-opt dlc-opt.cpp LINK DlcCodegen DlcDialect DlcTransforms)
