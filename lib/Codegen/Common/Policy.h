// What the passes that all targets share leave to the kind of machine.
#ifndef DLC_CODEGEN_COMMON_POLICY_H
#define DLC_CODEGEN_COMMON_POLICY_H

#include "Common/Nest.h"
#include "dlc/Codegen/Target.h"

namespace dlc::kernel {

/// The boxes of a sum's order, at the sizes that its code is tuned for.
struct Boxes {
  /// The parts must fit a small workspace, and each be worth a task.
  static constexpr int64_t kMostParts = 512, kLeastTermsOfPart = 1 << 15;

  explicit Boxes(NestOp op);

  /// The fewest boxes of a part, a power of the fan-in, that leave at most
  /// `parts` of at least `terms` terms for all results. 0 if that leaves one.
  int64_t ofPart(int64_t parts, int64_t terms) const;
  /// The same for a long sum with too few results for a large machine.
  int64_t ofPartIfFewResults() const;

  Extent count, results;
  int64_t expected, termsOfOne, fanIn;
};

class Policy {
public:
  virtual ~Policy() = default;
  static std::unique_ptr<Policy> ofCpu(const Target &target);
  static std::unique_ptr<Policy> ofGpu(const Target &target);

  /// Gives `op` the scratch and the earlier launches that its kernel needs.
  virtual void stage(RoutineOp op) const = 0;

  /// How many boxes of the sum of `op` make a part that is a result of its own.
  /// It is a power of the fan-in, or 0 to leave the sum whole.
  virtual int64_t boxesOfPart(NestOp op, const Boxes &boxes) const = 0;
  /// A product whose result is larger is computed a slice at a time, if the
  /// next ops make it small again.
  virtual int64_t largeBytes() const = 0;

  /// How many neighbouring results of `op` one access of memory serves.
  virtual int64_t lanes(NestOp op) const = 0;
  /// Whether the sum of `op`, which has a vector loop, should be stored before
  /// its body runs.
  virtual bool detachesEpilogue(NestOp op) const { return false; }
  /// Whether `op` should store in a layout of its own what its user needs
  /// row-major, and leave the rest to a copy.
  virtual bool storesAside(NestOp op) const { return false; }

  /// Depends on nothing but the target and the columns, so that all the shapes
  /// of a model share one copy of the weights.
  virtual int64_t panelWidth(NestOp op, int64_t columns) const = 0;
  /// Whether `term` would gain nothing by being packed.
  virtual bool readsInPlace(NestOp op, const Nest &nest,
                            const Access &term) const = 0;
  /// Whether a product should read a copy of `term` in the order of its chains.
  virtual bool reorders(NestOp op, const Nest &nest, const Access &term) const {
    return false;
  }
  /// If a product should read a copy of the image `term` in which a certain
  /// axis is innermost, that axis. Vectors along it get their padding too.
  virtual std::optional<size_t> turns(NestOp op, const Nest &nest,
                                      const Access &term) const {
    return std::nullopt;
  }
};

inline std::unique_ptr<Policy> policyOf(const Target &target) {
  return target.isGpu() ? Policy::ofGpu(target) : Policy::ofCpu(target);
}

/// The target that a pass's option names, or else a diagnostic at `op`.
inline std::optional<Target> findTarget(llvm::StringRef name,
                                        mlir::Operation *op) {
  llvm::Expected<Target> target = Target::lookup(name);
  if (target)
    return *target;
  mlir::emitError(op->getLoc(), llvm::toString(target.takeError()));
  return std::nullopt;
}

} // namespace dlc::kernel

#endif // DLC_CODEGEN_COMMON_POLICY_H
