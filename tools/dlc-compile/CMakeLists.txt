dlc_compiler_tool(dlc-compile dlc-compile.cpp LINK DlcTool)
