// Builds a kernel that takes one row at a time, and branches on what it finds.
#ifndef DLC_CODEGEN_CPU_ROWBUILDER_H
#define DLC_CODEGEN_CPU_ROWBUILDER_H

#include "CPU/KernelBuilder.h"
#include "Common/Routines.h"

namespace dlc::kernel {

/// Its vectors are as long on every target, so that a comparison of two gives a
/// word of bits.
constexpr int64_t kRowLanes = 16;

struct Array {
  mlir::Value address;
  mlir::Type element;
};

class RowBuilder : public KernelBuilder {
public:
  RowBuilder(RoutineOp op, const Target &target);

  /// The bytes for all tasks of `op`, if each needs `bytesOfTask`.
  static Extent scratchBytes(RoutineOp op, Extent bytesOfTask);
  /// Shares out the rows of the result, each of which reads `length` elements.
  /// Returns the number of tasks.
  Extent forEachRow(Extent length,
                    llvm::function_ref<void(const Index &)> body);

  /// A buffer from element `first` on.
  Array arrayOf(mlir::Value buffer, const Index &first = {});
  /// Array `number` of the task's scratch, where each has `bytes`.
  Array scratchArray(mlir::Type element, int64_t number, int64_t arrays,
                     Extent bytes);

  /// A store narrows an index, and `loadIndex` widens it again.
  mlir::Value load(const Array &array, const Index &at);
  Index loadIndex(const Array &array, const Index &at);
  void store(const Array &array, const Index &at, mlir::Value value);
  void storeIndex(const Array &array, const Index &at, const Index &index);
  mlir::Value loadVector(const Array &array, const Index &at);
  /// Touches no element from `end` on. Those lanes are zero.
  mlir::Value loadVectorBefore(const Array &array, const Index &at, Extent end);

  mlir::Value broadcast(mlir::Value scalar);
  /// 0, 1, 2, ... as i32.
  mlir::Value countingVector();
  /// Which lanes have a number below `count`.
  mlir::Value firstLanes(const Index &count);
  /// An index with one bit for each lane of `mask`.
  mlir::Value bitsOf(mlir::Value mask);
  Index bitCount(mlir::Value bits);
  /// Runs `body` for the lowest `count` bits that are set.
  Values forEachBit(mlir::Value bits, const Index &count,
                    mlir::ValueRange carried,
                    llvm::function_ref<Values(Index, Values)> body);

private:
  RoutineOp op;
};

} // namespace dlc::kernel

#endif // DLC_CODEGEN_CPU_ROWBUILDER_H
