add_executable(dlc-serve dlc-serve.cpp)
target_link_libraries(dlc-serve PRIVATE DlcExecution)
target_link_options(dlc-serve PRIVATE -static-libstdc++ -static-libgcc)
set_target_properties(dlc-serve PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/dlc/aarch64)
install(TARGETS dlc-serve DESTINATION lib/dlc/aarch64)
