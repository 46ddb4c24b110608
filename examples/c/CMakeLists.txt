# Builds outside dlc's tree, against an installation:
#   cmake -S examples/c -B /tmp/example -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.20)
project(dlc-example LANGUAGES C)

find_package(dlc REQUIRED)
find_package(Threads REQUIRED)

dlc_add_model(net MODEL ../demo.mlir)

add_executable(with_pool with_pool.c classify.c)
target_link_libraries(with_pool PRIVATE net dlc::runtime)

add_executable(with_own_threads with_own_threads.c classify.c)
target_link_libraries(with_own_threads PRIVATE net Threads::Threads)
