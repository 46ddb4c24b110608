// Builds the loops and the index arithmetic of one kernel.
#ifndef DLC_CODEGEN_COMMON_INDEXBUILDER_H
#define DLC_CODEGEN_COMMON_INDEXBUILDER_H

#include "Common/Nest.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace dlc::kernel {

/// An extent plus multiples of integers. Kept symbolic, addresses that differ
/// by a constant share one register.
struct Index {
  Index() = default;
  Index(Extent constant) : constant(constant) {}
  Index(std::integral auto constant) : constant(constant) {}
  Index(mlir::Value value) : terms{{value, 1}} {}

  /// Whether it is the same throughout a launch, and even in every launch.
  bool isConstant() const { return terms.empty(); }
  bool isFixed() const { return isConstant() && constant.isFixed(); }

  Index &operator+=(const Index &other);
  friend Index operator+(Index a, const Index &b) { return a += b; }
  friend Index operator-(Index a, const Index &b) { return a += b * -1; }
  Index operator*(Extent factor) const;

  llvm::SmallVector<std::pair<mlir::Value, Extent>, 3> terms;
  Extent constant;
};

/// A position for each loop of a nest.
using Point = llvm::SmallVector<Index, 6>;
using Values = llvm::SmallVector<mlir::Value>;

class IndexBuilder : public mlir::ImplicitLocOpBuilder {
public:
  /// Starts an empty kernel function beside `source`, which it is to replace.
  IndexBuilder(mlir::func::FuncOp source, mlir::TypeRange parameters,
               unsigned indexBits);

  /// What an Index is computed in. It wraps around.
  const mlir::IntegerType indexType;
  /// The address of an argument of the source function.
  mlir::Value addressOf(mlir::Value buffer);

  /// Creates an op without side effects in the outermost block that has its
  /// operands, unless the same op is there already.
  template <typename Op, typename... Args> mlir::Value pure(Args &&...args) {
    mlir::OpBuilder detached(getContext());
    return intern(Op::create(detached, getLoc(), std::forward<Args>(args)...));
  }

  mlir::Value constant(mlir::TypedAttr value);
  mlir::Value value(const Index &index);
  /// As an i64, whatever the index type.
  mlir::Value wideValue(Extent extent);
  /// `index` is not negative, and `divisor` is positive whenever a task runs.
  Index quotient(const Index &index, Extent divisor);
  Index remainder(const Index &index, Extent divisor);
  Index minimum(const Index &a, const Index &b);
  mlir::Value compare(mlir::arith::CmpIPredicate predicate, const Index &a,
                      const Index &b);
  Index select(mlir::Value condition, const Index &ifTrue,
               const Index &ifFalse);
  /// Either may be null, which stands for true.
  mlir::Value both(mlir::Value a, mlir::Value b);
  /// The row-major digits of `index`.
  Point delinearize(Index index, Extents extents);
  Index at(const LinearIndex &index, const Point &point) const;
  mlir::Value advance(mlir::Value pointer, mlir::Type element,
                      const Index &offset);

  /// Runs `body` for 0, `step`, ... below `end`, threading `carried` through.
  Values loop(const Index &end, const Index &step, mlir::ValueRange carried,
              llvm::function_ref<Values(Index, Values)> body);
  void loop(const Index &end, const Index &step,
            llvm::function_ref<void(Index)> body);
  /// Replaces `carried` by what `body` makes of it, as long as it `goesOn`.
  Values loopWhile(mlir::ValueRange carried,
                   llvm::function_ref<mlir::Value(Values)> goesOn,
                   llvm::function_ref<Values(Values)> body);
  Values choose(mlir::Value condition, llvm::function_ref<Values()> ifTrue,
                llvm::function_ref<Values()> ifFalse);
  /// A null `condition` is true.
  void onlyIf(mlir::Value condition, llvm::function_ref<void()> body);

protected:
  mlir::Block *entry = nullptr;
  /// Takes the kernel's sizes, as i64, and then the addresses of its buffers.
  void bindArguments(mlir::ValueRange arguments);

private:
  struct SameOp : llvm::DenseMapInfo<mlir::Operation *> {
    static unsigned getHashValue(const mlir::Operation *op);
    static bool isEqual(const mlir::Operation *a, const mlir::Operation *b);
  };

  mlir::Value intern(mlir::Operation *op);
  mlir::Value floorQuotient(Extent dividend, Extent divisor);

  llvm::DenseSet<mlir::Operation *, SameOp> interned;
  Values addresses;
  llvm::DenseMap<Extent, mlir::Value> extentValues;
};

/// The sizes and buffers that the kernel around `source` takes.
size_t argumentCount(mlir::func::FuncOp source);

} // namespace dlc::kernel

#endif // DLC_CODEGEN_COMMON_INDEXBUILDER_H
