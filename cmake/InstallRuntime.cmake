# Installs the C library and the CMake package. The layout under the prefix is
# fixed, because the tools and the package find their files by it.
include(CMakePackageConfigHelpers)

install(TARGETS dlc_runtime dlc_runtime_static DESTINATION lib)
install(FILES
  include/dlc/Runtime/format.h
  include/dlc/Runtime/run.h
  include/dlc/Runtime/runtime.h
  DESTINATION include/dlc/Runtime)

write_basic_package_version_file(dlcConfigVersion.cmake
  COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
install(FILES cmake/dlcConfig.cmake ${PROJECT_BINARY_DIR}/dlcConfigVersion.cmake
  DESTINATION lib/cmake/dlc)
