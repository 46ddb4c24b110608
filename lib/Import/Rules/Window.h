// Where a convolution or a pooling puts its window.
#ifndef DLC_LIB_IMPORT_RULES_WINDOW_H
#define DLC_LIB_IMPORT_RULES_WINDOW_H

#include "Rules.h"

namespace dlc::importer {

/// The attributes that place a window, with their defaults filled in.
struct Window {
  Window(Node &node, Extents input, Ints extents)
      : kernel(extents), rank(std::ssize(extents)), autoPad(readAutoPad(node)) {
    if (rank < 1 || rank > 3 || std::ssize(input) != rank + 2)
      refuse("a kernel of shape {0} does not fit an input of shape {1}: both "
             "need the same one to three spatial axes",
             listText(kernel), listText(input));
    if (node.has("kernel_shape") && node.integers("kernel_shape") != kernel)
      refuse("kernel_shape is {0} but the weights have {1}",
             listText(node.integers("kernel_shape")), listText(kernel));
    checkedProduct(Shape(kernel));
    strides = list(node, "strides", rank, 1, 1 << 20);
    dilations = list(node, "dilations", rank, 1, 1 << 20);
    pads = autoPad == "NOTSET" ? list(node, "pads", 2 * rank, 0, kMaxElements)
                               : IntList(2 * rank, 0);
  }

  static llvm::StringRef readAutoPad(Node &node) {
    // Some exporters write the default as an empty string.
    if (llvm::is_contained({"Col2Im", "DeformConv", "MaxUnpool"}, node.op()) ||
        (node.has("auto_pad") && node.string("auto_pad").empty()))
      return "NOTSET";
    return node.choice("auto_pad",
                       {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  }

  /// Beside `auto_pad`, exporters write zeros or the padding that it gives.
  void checkGivenPads(Node &node) const {
    IntList given = list(node, "pads", 2 * rank, 0, kMaxElements);
    if (autoPad != "NOTSET" && given != IntList(2 * rank, 0) &&
        given != fixedSizes(pads, "the padding, to compare it with pads,"))
      refuse("pads is {0} but auto_pad {1} gives {2}", listText(given), autoPad,
             listText(pads));
  }

  /// An attribute whose entries are all `lowest` by default.
  static IntList list(Node &node, llvm::StringRef name, int64_t count,
                      int64_t lowest, int64_t highest) {
    IntList values = node.integers(name);
    if (values.empty())
      values.assign(count, lowest);
    checkCount(name, values.size(), count);
    if (*llvm::min_element(values) < lowest ||
        *llvm::max_element(values) > highest)
      refuse("{0} is {1}, outside the range from {2} to {3}", name,
             listText(values), lowest, highest);
    return values;
  }

  bool isSame() const { return autoPad.starts_with("SAME"); }
  int64_t span(int64_t axis) const {
    return (kernel[axis] - 1) * dilations[axis] + 1;
  }
  /// How many places it takes along an axis of that extent.
  Extent placesAlong(int64_t axis, Extent extent, Graph &graph) const {
    Extent padded = pads[axis] + extent + pads[rank + axis];
    graph.require(padded, span(axis),
                  llvm::formatv("the window spans {0} elements but the padded "
                                "input has {1}",
                                span(axis), padded));
    return floorDiv(padded - span(axis), strides[axis]) + 1;
  }
  /// An odd element goes after the input for SAME_UPPER, and else before it.
  void splitPadding(int64_t axis, Extent total) {
    Extent half = floorDiv(total, 2);
    pads[axis] = autoPad == "SAME_UPPER" ? half : total - half;
    pads[rank + axis] = total - pads[axis];
  }

  IntList kernel;
  int64_t rank;
  llvm::StringRef autoPad;
  IntList strides;
  IntList dilations;
  Shape pads;
};

/// The window of a convolution or a pooling, with `auto_pad` worked out.
Window slidingWindow(Node &node, Tensor x, Ints kernel);

/// The node's average pooling, on `x`.
Tensor averagePool(Node &node, Tensor x);

/// The spatial extents of a convolution's weights.
IntList kernelOf(Tensor weights);

} // namespace dlc::importer

#endif // DLC_LIB_IMPORT_RULES_WINDOW_H
