# The extension module. In the build tree, build/python/dlc is the package: it
# has the wheel's layout, made of links to the sources and the tools.
find_package(Python 3.10 COMPONENTS Interpreter Development.Module)
if(Python_FOUND)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(nanobind CONFIG QUIET)
endif()
if(NOT nanobind_FOUND AND SKBUILD)
  message(FATAL_ERROR "Python's headers were not found. On Debian: apt install python3-dev")
elseif(NOT nanobind_FOUND)
  message(STATUS "Leaving out the Python package, which needs Python with nanobind")
  return()
endif()

# Its own domain keeps it apart from other nanobind modules, such as JAX's.
nanobind_add_module(dlc-python NB_DOMAIN dlc NB_SUPPRESS_WARNINGS NOMINSIZE Bindings.cpp)
target_link_libraries(dlc-python PRIVATE DlcExecution)
target_compile_definitions(dlc-python PRIVATE DLC_VERSION="${PROJECT_VERSION}")
target_link_options(dlc-python PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(dlc-python PROPERTIES
  OUTPUT_NAME _runtime LIBRARY_OUTPUT_DIRECTORY dlc)
add_dependencies(dlc-python dlc-compile dlc-opt dlc-run)

file(GLOB sources CONFIGURE_DEPENDS dlc/[a-z]* dlc/_[a-z]* dlc/__*.py)
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/dlc)
foreach(source IN LISTS sources CMAKE_RUNTIME_OUTPUT_DIRECTORY)
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${CMAKE_CURRENT_BINARY_DIR}/dlc/${name} SYMBOLIC)
endforeach()

# What the wheel's metadata says, so that torch.compile finds its backend here too.
set(metadata ${CMAKE_CURRENT_BINARY_DIR}/dlc_build_tree-0.dist-info)
file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: dlc-build-tree\nVersion: 0\n")
file(WRITE ${metadata}/entry_points.txt "[torch_dynamo_backends]\ndlc = dlc._dynamo:backend\n")

# What the wheel has as an entry point.
file(CONFIGURE OUTPUT dlc-generate CONTENT "#!${Python_EXECUTABLE}
import sys
sys.path[0] = r'${CMAKE_CURRENT_BINARY_DIR}'
from dlc._language.command import main
sys.exit(main())
")
file(COPY ${CMAKE_CURRENT_BINARY_DIR}/dlc-generate DESTINATION ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
  FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

install(TARGETS dlc-python DESTINATION . COMPONENT wheel EXCLUDE_FROM_ALL)
