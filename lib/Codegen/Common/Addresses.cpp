#include "Common/Addresses.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

Index kernel::offsetAt(IndexBuilder &b, const Stream &stream,
                       const Point &point, size_t vectorLoop) {
  Index offset = b.at(stream.offset, point);
  if (stream.panel == 0)
    return offset;
  // Whole panels can be counted apart from the rest. A kernel of fixed vectors
  // mostly has nothing else, and needs no division.
  Index panels, rest = point[vectorLoop];
  for (auto [value, factor] : point[vectorLoop].terms) {
    std::optional<Extent> count = exactQuotient(factor, stream.panel);
    if (!count)
      continue;
    panels += Index(value) * *count;
    rest = rest - Index(value) * factor;
  }
  panels += b.quotient(rest, stream.panel);
  return offset - point[vectorLoop] + panels * stream.panelStride +
         b.remainder(rest, stream.panel);
}

Value kernel::addressAt(IndexBuilder &b, const Stream &stream,
                        const Point &point, size_t vectorLoop) {
  return b.advance(b.addressOf(stream.source), stream.element,
                   offsetAt(b, stream, point, vectorLoop));
}

Value kernel::holdsAt(IndexBuilder &b, const Bound &bound, const Point &point) {
  return b.compare(arith::CmpIPredicate::ult, b.at(bound.index, point),
                   bound.size);
}
