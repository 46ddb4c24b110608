// Extents in attributes and in text.
#include "Polynomial.h"

#include "dlc/Dialect/PinnedOps.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace dlc;

namespace {

class ExtentParser {
public:
  explicit ExtentParser(AsmParser &parser) : parser(parser) {}

  ParseResult sum(Extent &total) {
    total = 0;
    for (int sign = 1; sign != 0;) {
      Extent term = sign;
      do {
        Extent next;
        if (factor(next))
          return failure();
        term *= next;
      } while (succeeded(parser.parseOptionalStar()));
      total += term;
      sign = succeeded(parser.parseOptionalPlus())    ? 1
             : succeeded(parser.parseOptionalMinus()) ? -1
                                                      : 0;
    }
    return success();
  }

private:
  ParseResult factor(Extent &value) {
    int64_t number = 0;
    if (OptionalParseResult read = parser.parseOptionalInteger(number);
        read.has_value()) {
      value = number;
      return *read;
    }
    if (succeeded(parser.parseOptionalLParen()))
      return failure(sum(value) || parser.parseRParen());
    StringRef name;
    if (succeeded(
            parser.parseOptionalKeyword(&name, {"floordiv", "min", "max"})))
      return call(name, value);
    DimAttr dim;
    if (parser.parseAttribute(dim))
      return failure();
    value = dim;
    return success();
  }

  ParseResult call(StringRef name, Extent &value) {
    Extent a, b;
    if (parser.parseLParen() || sum(a) || parser.parseComma() || sum(b) ||
        parser.parseRParen())
      return failure();
    if (name == "floordiv" && b.lowest() < 0)
      return parser.emitError(parser.getCurrentLocation(), "the divisor ")
             << b << " may be negative";
    value = name == "floordiv" ? floorDiv(a, b)
            : name == "min"    ? min(a, b)
                               : max(a, b);
    return success();
  }

  AsmParser &parser;
};

} // namespace

ParseResult dlc::parseExpression(AsmParser &parser, Extent &extent) {
  return ExtentParser(parser).sum(extent);
}

void dlc::printExpression(AsmPrinter &printer, Extent extent) {
  printExtent(printer.getStream(), extent,
              [&](DimAttr dim) { printer.printAttribute(dim); });
}

static ParseResult
parseExpressions(AsmParser &parser, SmallVectorImpl<Extent> &extents,
                 AsmParser::Delimiter around = AsmParser::Delimiter::None) {
  return parser.parseCommaSeparatedList(
      around, [&] { return parseExpression(parser, extents.emplace_back()); });
}

static void printExpressions(AsmPrinter &printer, Extents extents) {
  llvm::interleaveComma(extents, printer,
                        [&](Extent each) { printExpression(printer, each); });
}

ParseResult dlc::parseExtents(AsmParser &parser, Attribute &list) {
  Shape extents;
  if (parseExpressions(parser, extents, AsmParser::Delimiter::Square))
    return failure();
  list = extentsAttr(parser.getContext(), extents);
  return success();
}

void dlc::printExtents(AsmPrinter &printer, Operation *, Attribute list) {
  printer << "[";
  printExpressions(printer, extentsIn(list));
  printer << "]";
}

ParseResult dlc::parseOneExtent(AsmParser &parser, ExtentAttr &extent) {
  Extent value;
  if (parseExpression(parser, value))
    return failure();
  extent = ExtentAttr::get(parser.getContext(), value);
  return success();
}

void dlc::printOneExtent(AsmPrinter &printer, Operation *, ExtentAttr extent) {
  // MLIR would take a colon after a dimension for the start of its type.
  bool isFixed = extent.getValue().isFixed();
  printer << (isFixed ? "" : "(");
  printExpression(printer, extent.getValue());
  printer << (isFixed ? "" : ")");
}

#define GET_ATTRDEF_CLASSES
#include "dlc/Dialect/Attrs.cpp.inc"

namespace {

/// Prints a dimension as `#batch`.
struct DimAliases : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;

  AliasResult getAlias(Attribute attribute, raw_ostream &out) const override {
    auto dim = dyn_cast<DimAttr>(attribute);
    if (!dim)
      return AliasResult::NoAlias;
    for (char c : dim.getName().getValue())
      out << (llvm::isAlnum(c) ? c : '_');
    return AliasResult::FinalAlias;
  }
};

} // namespace

void DlcDialect::registerAttributes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "dlc/Dialect/Attrs.cpp.inc"
      >();
  addInterfaces<DimAliases>();
  Polynomial::registerStorage(getContext());
}

LogicalResult DimAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                              StringAttr name, int64_t lowest,
                              int64_t highest) {
  if (name.empty() || lowest < 0 || lowest > highest || highest > kUnbounded)
    return emitError() << "a dimension needs a name, and a range of sizes";
  return success();
}

LogicalResult IndexMapAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                   ArrayRef<ExtentsAttr> axes) {
  auto lengths = llvm::map_range(
      axes, [](ExtentsAttr axis) { return axis.getValues().size(); });
  if (axes.empty() || !llvm::all_equal(lengths))
    return emitError() << "an index map needs axes with equally many steps";
  return success();
}

Shape dlc::extentsIn(Attribute list) {
  if (auto numbers = dyn_cast<DenseI64ArrayAttr>(list))
    return numbers.asArrayRef();
  return cast<ExtentsAttr>(list).getValues();
}

Attribute dlc::extentsAttr(MLIRContext *context, Extents extents) {
  if (areFixed(extents))
    return DenseI64ArrayAttr::get(context, fixedValues(extents));
  return ExtentsAttr::get(context, extents);
}
