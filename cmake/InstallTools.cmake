# Installs the tools. The `wheel` component adds the libraries that they load,
# so that they run on a machine without LLVM.

set(tools dlc-compile dlc-opt dlc-run)
foreach(tool IN LISTS tools)
  set_property(TARGET ${tool} PROPERTY INSTALL_RPATH $ORIGIN/../lib)
  # An RPATH, unlike a RUNPATH, also serves what the libraries load in turn.
  target_link_options(${tool} PRIVATE LINKER:--disable-new-dtags)
endforeach()
install(TARGETS ${tools} DESTINATION bin)

# A wheel cannot hold links, so each library is copied once, under its soname.
install(CODE [[
  file(GET_RUNTIME_DEPENDENCIES
    EXECUTABLES $<TARGET_FILE:dlc-compile> $<TARGET_FILE:dlc-opt> $<TARGET_FILE:dlc-run>
    RESOLVED_DEPENDENCIES_VAR libraries
    CONFLICTING_DEPENDENCIES_PREFIX found_twice
    PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread)\\.so")
  foreach(name IN LISTS found_twice_FILENAMES)
    list(GET found_twice_${name} 0 library)
    list(APPEND libraries ${library})
  endforeach()
  file(MAKE_DIRECTORY $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/lib)
  foreach(library IN LISTS libraries)
    cmake_path(GET library FILENAME name)
    file(COPY_FILE ${library} $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/lib/${name})
  endforeach()
]] COMPONENT wheel EXCLUDE_FROM_ALL)
