find_package(LLD REQUIRED CONFIG HINTS ${LLVM_LIBRARY_DIR}/cmake/lld GLOBAL)
find_program(DLC_CLANG NAMES clang-${LLVM_VERSION_MAJOR}
             HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)

dlc_compiler_library(DlcCodegen
  Pipeline.cpp
  Common/Addresses.cpp
  Common/Allocator.cpp
  Common/AssignLayouts.cpp
  Common/Copies.cpp
  Common/DropBounds.cpp
  Common/Factors.cpp
  Common/FoldCopies.cpp
  Common/FuseFactors.cpp
  Common/GroupTerms.cpp
  Common/FormBranches.cpp
  Common/FormNests.cpp
  Common/FuseNests.cpp
  Common/IndexBuilder.cpp
  Common/Inlining.cpp
  Common/KernelOps.cpp
  Common/Layout.cpp
  Common/LoopModel.cpp
  Common/LowerKernels.cpp
  Common/Nest.cpp
  Common/Operands.cpp
  Common/OrderUpdates.cpp
  Common/OutlineKernels.cpp
  Common/PackOperands.cpp
  Common/Placement.cpp
  Common/PlanMemory.cpp
  Common/Policy.cpp
  Common/Regions.cpp
  Common/Reshapes.cpp
  Common/Routines.cpp
  Common/SliceLargeTensors.cpp
  Common/Slices.cpp
  Common/SplitSums.cpp
  Common/StageRoutines.cpp
  Common/Tables.cpp
  Common/Target.cpp
  CPU/Bands.cpp
  CPU/ChainRows.cpp
  CPU/ChooseTiles.cpp
  CPU/ColumnKernels.cpp
  CPU/CpuPolicy.cpp
  CPU/JoinGroups.cpp
  CPU/KernelBuilder.cpp
  CPU/PackBits.cpp
  CPU/Products.cpp
  CPU/RowBuilder.cpp
  CPU/SkewLayouts.cpp
  CPU/SliceBands.cpp
  CPU/SliceBatches.cpp
  CPU/SortKernel.cpp
  CPU/SuppressKernel.cpp
  CPU/TileEmitter.cpp
  CPU/VectorBody.cpp
  CPU/VectorMemory.cpp
  CPU/VectorizeKernels.cpp
  CPU/Workload.cpp
  GPU/Accesses.cpp
  GPU/ChooseGpuTiles.cpp
  GPU/Epilogue.cpp
  GPU/GenerateGpuKernels.cpp
  GPU/GpuPolicy.cpp
  GPU/JoinRows.cpp
  GPU/LowerGpuOps.cpp
  GPU/NestBuilder.cpp
  GPU/PointKernels.cpp
  GPU/RoutineKernels.cpp
  GPU/RowKernel.cpp
  GPU/ThreadBuilder.cpp
  GPU/TiledKernel.cpp
  GPU/Tiling.cpp
  Emit/Backend.cpp
  Emit/CHeader.cpp
  Emit/CompiledModel.cpp
  Emit/EntryModule.cpp
  Emit/HeaderCheck.cpp
  Emit/Linker.cpp
  Emit/Manifest.cpp
  Emit/MemoryPlan.cpp
  Emit/MemoryReport.cpp
  Emit/ModelPlan.cpp
  Emit/PlanManifest.cpp
  Emit/PlanSlices.cpp
  Emit/Program.cpp
  Emit/ProgramBounds.cpp
  Emit/Ptx.cpp
  LINK DlcDialect DlcSupport lldELF lldCommon)
target_include_directories(DlcCodegen PRIVATE .)

set(run_header ${PROJECT_SOURCE_DIR}/include/dlc/Runtime/run.h)
set(embedded ${run_header})
foreach(arch x86_64 aarch64)
  set(bitcode ${CMAKE_CURRENT_BINARY_DIR}/entry-${arch}.bc)
  add_custom_command(OUTPUT ${bitcode}
    COMMAND ${DLC_CLANG} --target=${arch}-unknown-linux-gnu -std=c17 -O2 -Wall
            -Wextra -fPIC -ffreestanding -nostdlibinc -fno-stack-protector
            -fasynchronous-unwind-tables
            $<$<STREQUAL:${arch},aarch64>:-mno-outline-atomics>
            -I${PROJECT_SOURCE_DIR}/include -emit-llvm -c
            ${CMAKE_CURRENT_SOURCE_DIR}/Emit/entry.c -o ${bitcode}
    DEPENDS Emit/entry.c Emit/entry_cpu.h Emit/entry_loader.h Emit/entry_sizes.h
            Emit/entry_launch.h Emit/entry_slices.h Emit/entry_tables.h Emit/entry_walk.h
            ${run_header} ${PROJECT_SOURCE_DIR}/include/dlc/Runtime/DeviceCode.h
            ${PROJECT_SOURCE_DIR}/include/dlc/Runtime/format.h
    COMMAND_EXPAND_LISTS VERBATIM)
  list(APPEND embedded ${bitcode})
endforeach()

# Never through ccache, which does not see the files that .incbin reads.
add_library(DlcEmbedded OBJECT Emit/Embedded.cpp ${embedded})
set_target_properties(DlcEmbedded PROPERTIES CXX_COMPILER_LAUNCHER "")
target_include_directories(DlcEmbedded PRIVATE .)
target_link_libraries(DlcEmbedded PRIVATE dlc-mlir)
target_sources(DlcCodegen PRIVATE $<TARGET_OBJECTS:DlcEmbedded>)
set_source_files_properties(Emit/Embedded.cpp PROPERTIES
  OBJECT_DEPENDS "${embedded}"
  COMPILE_DEFINITIONS
  "DLC_ENTRY_DIR=\"${CMAKE_CURRENT_BINARY_DIR}\";DLC_RUN_HEADER=\"${run_header}\"")
