// Empty on purpose: CMake needs a source to build the precompiled header with.
