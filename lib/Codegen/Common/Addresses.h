// Where a stream is at a point of its nest, for every generator.
#ifndef DLC_CODEGEN_COMMON_ADDRESSES_H
#define DLC_CODEGEN_COMMON_ADDRESSES_H

#include "Common/IndexBuilder.h"
#include "Common/LoopModel.h"

namespace dlc::kernel {

/// In elements from the start of its buffer.
Index offsetAt(IndexBuilder &b, const Stream &stream, const Point &point,
               size_t vectorLoop);
mlir::Value addressAt(IndexBuilder &b, const Stream &stream, const Point &point,
                      size_t vectorLoop);

mlir::Value holdsAt(IndexBuilder &b, const Bound &bound, const Point &point);

} // namespace dlc::kernel

#endif // DLC_CODEGEN_COMMON_ADDRESSES_H
