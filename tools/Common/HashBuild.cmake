# Writes OUTPUT, a source file that holds a hash of SEED and the files LIBRARIES.
set(hashes ${SEED})
foreach(library IN LISTS LIBRARIES)
  file(SHA1 ${library} hash)
  string(APPEND hashes ${hash})
endforeach()
string(SHA1 build ${hashes})
file(WRITE ${OUTPUT} "namespace dlc { extern const char kCompilerBuild[] = \"${build}\"; }\n")
