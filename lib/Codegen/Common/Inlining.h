// Puts the body of one nest into another's.
#ifndef DLC_CODEGEN_COMMON_INLINING_H
#define DLC_CODEGEN_COMMON_INLINING_H

#include "Common/Nest.h"

namespace dlc::kernel {

/// If `map` only permutes `extents` into `shape`, the map back.
std::optional<LinearMap> invert(const LinearMap &map, Extents shape,
                                Extents extents);
/// The loops of a nest as a function of its result's index.
std::optional<LinearMap> invertWrites(NestOp op, const Nest &nest);

/// Whether `access` is never out of bounds in a nest of `extents`.
bool isInside(const Access &access, Extents extents);

/// `Nest::storeIn`, without the accesses that are unused or repeated.
void storePruned(Nest &nest, NestOp op);

/// Copies the body of `source` to the insertion point, where the loops of
/// `source` are `loops` of the host's. Its inputs join `hostAccesses`, except
/// for the reads of `known`, which are `value`.
mlir::Value inlineBody(mlir::OpBuilder &builder, NestOp source,
                       const LinearMap &loops,
                       std::vector<Access> &hostAccesses,
                       mlir::Value known = {}, mlir::Value value = {});

/// Makes one nest of maps on buffers, which `dlck.merges` has marked.
void mergeMaps(llvm::ArrayRef<NestOp> maps);

} // namespace dlc::kernel

#endif // DLC_CODEGEN_COMMON_INLINING_H
