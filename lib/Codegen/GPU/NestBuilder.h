// Builds the accesses and the order of one nest, for one GPU thread.
#ifndef DLC_CODEGEN_GPU_NESTBUILDER_H
#define DLC_CODEGEN_GPU_NESTBUILDER_H

#include "Common/Addresses.h"
#include "GPU/ThreadBuilder.h"

namespace dlc::kernel {

class NestBuilder : public ThreadBuilder {
public:
  /// It begins at the first of the nests, which share a kernel.
  explicit NestBuilder(llvm::ArrayRef<NestOp> nests);

  NestOp op;
  LoopModel model;
  void moveTo(NestOp next) { model = LoopModel(op = next); }

  /// Sets the positions of `loops` to the row-major digits of `index`.
  void place(Point &point, llvm::ArrayRef<size_t> loops, const Index &index);

  /// What a region takes for `stream`. The default `fill` is zero.
  mlir::Value load(const Stream &stream, const Point &point,
                   mlir::Value mask = {}, mlir::TypedAttr fill = {});
  void store(const Stream &stream, const Point &point, mlir::Value value,
             mlir::Value mask = {});
  /// `width` neighbours along the vector loop, at once where they can be.
  Values loadRun(const Stream &stream, const Point &point, int64_t width,
                 mlir::TypedAttr fill = {});
  void storeRun(const Stream &stream, const Point &point,
                mlir::ValueRange values);
  /// Starts to copy `count` words of `stream` to shared memory, or zeros.
  void copyToShared(mlir::Value to, const Stream &stream, const Point &point,
                    int64_t count, mlir::Value mask);
  /// For a stream that is wide along some loop.
  Values loadWide(const Stream &stream, const Point &point, mlir::Value mask);
  void storeWide(const Stream &stream, const Point &point,
                 mlir::ValueRange values, mlir::Value mask);

  /// The values of `wanted`, of the term region, at `point`.
  Values termValues(mlir::ValueRange wanted, const Point &point,
                    mlir::Value mask = {});
  /// The same for each of `width` neighbours, which may have their inner sums.
  llvm::SmallVector<Values> termRuns(mlir::ValueRange wanted,
                                     const Point &point, int64_t width,
                                     mlir::ValueRange innerSums = {});
  /// `sum` plus the product of two factors, which may be words.
  mlir::Value multiplyAdd(mlir::Value lhs, mlir::Value rhs, mlir::Value sum);

  mlir::TypedAttr identity();
  mlir::Value join(mlir::Value earlier, mlir::Value later);
  /// Runs the tree over the boxes from `first` to before `end`, for `width`
  /// results at once, and returns what the body takes.
  Values joinBoxes(const Index &first, const Index &end, size_t width,
                   llvm::function_ref<Values(const Index &box)> sumBox);

private:
  mlir::Value addressAt(const Stream &stream, const Point &point) {
    return kernel::addressAt(*this, stream, point, model.vectorLoop);
  }
  mlir::TypedAttr fillOf(const Stream &term);
  Point stepped(Point point, int64_t steps) const;
  mlir::Value narrow(mlir::Value mask, const Stream &stream,
                     const Point &point);
};

} // namespace dlc::kernel

#endif // DLC_CODEGEN_GPU_NESTBUILDER_H
