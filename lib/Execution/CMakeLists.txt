add_library(DlcExecution STATIC
  BoundSearch.cpp
  Channel.cpp
  Child.cpp
  InProcess.cpp
  Server.cpp
  Session.cpp)
target_compile_options(DlcExecution PRIVATE -fno-exceptions)
target_link_libraries(DlcExecution PUBLIC dlc_runtime_static)
