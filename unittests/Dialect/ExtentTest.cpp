#include "dlc/Dialect/Dialect.h"
#include "mlir/AsmParser/AsmParser.h"
#include "llvm/Support/FormatVariadic.h"

#include <gtest/gtest.h>
#include <random>

using namespace dlc;

namespace {

class ExtentTest : public testing::Test {
protected:
  ExtentTest() { context.loadDialect<DlcDialect>(); }

  DimAttr dim(llvm::StringRef name, int64_t lowest, int64_t highest) {
    return DimAttr::get(&context, mlir::StringAttr::get(&context, name), lowest,
                        highest);
  }

  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
};

/// An extent, and its value at each point of a grid by plain arithmetic.
struct Drawn {
  Extent extent;
  std::vector<int64_t> values;
};

int64_t plainly(Extent::Node::Kind kind, int64_t a, int64_t b) {
  switch (kind) {
  case Extent::Node::Add:
    return a + b;
  case Extent::Node::Multiply:
    return a * b;
  case Extent::Node::FloorDiv:
    return b == 0 ? 0 : int64_t(std::floor(double(a) / double(b)));
  default:
    return kind == Extent::Node::Min ? std::min(a, b) : std::max(a, b);
  }
}

Extent apply(Extent::Node::Kind kind, Extent a, Extent b) {
  switch (kind) {
  case Extent::Node::Add:
    return a + b;
  case Extent::Node::Multiply:
    return a * b;
  case Extent::Node::FloorDiv:
    return floorDiv(a, b);
  default:
    return kind == Extent::Node::Min ? min(a, b) : max(a, b);
  }
}

TEST_F(ExtentTest, SimplifyingKeepsValuesAndBoundsHoldThem) {
  constexpr int64_t kSide = 12, kPoints = kSide * kSide;
  DimAttr m = dim("m", 0, kSide - 1), n = dim("n", 3, kSide + 2);
  auto sizeAt = [&](DimAttr which, int64_t point) {
    return which.getLowest() + (which == m ? point / kSide : point % kSide);
  };
  std::mt19937 random(1);
  auto draw = [&](auto &self, int depth) -> Drawn {
    Drawn drawn;
    if (depth == 0 || random() % 8 == 0) {
      DimAttr which = std::array{m, n, DimAttr()}[random() % 3];
      int64_t number = int64_t(random() % 12) - 3;
      drawn.extent = which ? Extent(which) : number;
      for (int64_t point = 0; point < kPoints; ++point)
        drawn.values.push_back(which ? sizeAt(which, point) : number);
      return drawn;
    }
    auto kind = Extent::Node::Kind(Extent::Node::Add + random() % 5);
    Drawn a = self(self, depth - 1), b = self(self, random() % depth);
    if (kind == Extent::Node::FloorDiv && b.extent.lowest() < 0)
      kind = Extent::Node::Add;
    drawn.extent = apply(kind, a.extent, b.extent);
    for (auto [x, y] : llvm::zip_equal(a.values, b.values))
      drawn.values.push_back(plainly(kind, x, y));
    return drawn;
  };

  for (int round = 0; round < 1500; ++round) {
    auto [extent, values] = draw(draw, 4);
    SCOPED_TRACE(listText(extent));
    ASSERT_LE(extent.lowest(), *llvm::min_element(values));
    ASSERT_GE(extent.highest(), *llvm::max_element(values));
    for (int64_t point = round % 7; point < kPoints; point += 7)
      ASSERT_EQ(
          extent.substitute([&](DimAttr which) { return sizeAt(which, point); })
              .fixed(),
          values[point]);

    auto attribute = ExtentAttr::get(&context, extent);
    ASSERT_EQ(
        mlir::parseAttribute(llvm::formatv("{0}", attribute).str(), &context),
        attribute);
  }
}

TEST_F(ExtentTest, TwoWaysToShrinkAnImageGiveOneExtent) {
  auto window = [](Extent size, int taps, int stride, int pad) {
    return floorDiv(size + 2 * pad - taps, stride) + 1;
  };
  Extent height = dim("height", 1, 4096);
  EXPECT_EQ(window(window(height, 7, 2, 3), 3, 2, 1), window(height, 1, 4, 0));
}

TEST_F(ExtentTest, ProvesThatWindowsStayInside) {
  Extent size = dim("size", 100, 4096);
  for (int layer = 0; layer < 4; ++layer) {
    Extent positions = floorDiv(size - 3, 2) + 1;
    EXPECT_TRUE(surely::below(2 * (positions - 1) + 2, size));
    EXPECT_FALSE(surely::below(2 * (positions - 1) + 3, size));
    size = positions;
  }
}

TEST_F(ExtentTest, DividesByAProductOfSums) {
  Extent a = Extent(dim("a", 1, 9)) + 1, b = floorDiv(dim("b", 1, 9), 2) + 1;
  EXPECT_EQ(exactQuotient(a * a * b * 6, a * b * 2), a * 3);
  EXPECT_EQ(exactQuotient(a * b + 1, a), std::nullopt);
}

TEST_F(ExtentTest, HugeRangesSaturate) {
  Extent n = dim("n", 1, kMaxElements);
  EXPECT_EQ((n * n * n).highest(), kUnbounded);
  EXPECT_FALSE(surely::atLeast(n * n * 2, n * n * n));
  EXPECT_EQ(min(n, std::numeric_limits<int64_t>::max()), n);
}

} // namespace
