#include "Common/IndexBuilder.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace dlc;
using namespace dlc::kernel;

Index &Index::operator+=(const Index &other) {
  constant += other.constant;
  for (auto [value, factor] : other.terms) {
    auto *same = llvm::find_if(
        terms, [wanted = value](auto &term) { return term.first == wanted; });
    if (same == terms.end())
      terms.emplace_back(value, factor);
    else if ((same->second += factor) == 0)
      terms.erase(same);
  }
  return *this;
}

Index Index::operator*(Extent factor) const {
  Index scaled(constant * factor);
  if (factor != 0)
    for (auto [value, own] : terms)
      scaled.terms.emplace_back(value, own * factor);
  return scaled;
}

IndexBuilder::IndexBuilder(func::FuncOp source, TypeRange parameters,
                           unsigned indexBits)
    : ImplicitLocOpBuilder(source.getLoc(), source),
      indexType(getIntegerType(indexBits)) {
  entry = func::FuncOp::create(*this, source.getName(),
                               getFunctionType(parameters, {}))
              .addEntryBlock();
  setInsertionPointToStart(entry);
  setInsertionPoint(func::ReturnOp::create(*this));
}

size_t kernel::argumentCount(func::FuncOp source) {
  return sizesOf(source->getParentOfType<ModuleOp>()).size() +
         source.getNumArguments();
}

void IndexBuilder::bindArguments(ValueRange arguments) {
  SmallVector<DimAttr> sizes =
      sizesOf(entry->getParentOp()->getParentOfType<ModuleOp>());
  for (auto [dim, size] : llvm::zip_first(sizes, arguments))
    extentValues[dim] = size;
  llvm::append_range(addresses, arguments.drop_front(sizes.size()));
}

Value IndexBuilder::addressOf(Value buffer) {
  return addresses[cast<BlockArgument>(buffer).getArgNumber()];
}

unsigned IndexBuilder::SameOp::getHashValue(const Operation *op) {
  return OperationEquivalence::computeHash(
      const_cast<Operation *>(op), OperationEquivalence::directHashValue,
      OperationEquivalence::ignoreHashValue,
      OperationEquivalence::IgnoreLocations);
}

bool IndexBuilder::SameOp::isEqual(const Operation *a, const Operation *b) {
  auto isReal = [](const Operation *op) {
    return op != getEmptyKey() && op != getTombstoneKey();
  };
  return a == b || (isReal(a) && isReal(b) &&
                    OperationEquivalence::isEquivalentTo(
                        const_cast<Operation *>(a), const_cast<Operation *>(b),
                        OperationEquivalence::IgnoreLocations));
}

static int depthOf(Block *block) {
  int depth = 0;
  for (; block; block = block->getParentOp()->getBlock())
    ++depth;
  return depth;
}

Value IndexBuilder::intern(Operation *op) {
  auto [known, isNew] = interned.insert(op);
  if (!isNew) {
    op->destroy();
    return (*known)->getResult(0);
  }
  Block *block = getInsertionBlock();
  Block::iterator before = getInsertionPoint();
  while (block != entry && llvm::none_of(op->getOperands(), [&](Value operand) {
           return operand.getParentBlock() == block;
         })) {
    before = block->getParentOp()->getIterator();
    block = before->getBlock();
  }
  block->getOperations().insert(before, op);
  return op->getResult(0);
}

Value IndexBuilder::constant(TypedAttr value) {
  return pure<arith::ConstantOp>(value);
}

Value IndexBuilder::floorQuotient(Extent dividend, Extent divisor) {
  Value by = wideValue(max(divisor, 1)), result;
  if (dividend.lowest() >= 0) {
    result = pure<arith::DivUIOp>(wideValue(dividend), by);
  } else {
    // Below zero, floor(x / d) is ~(~x / d).
    Value value = wideValue(dividend);
    Value sign = pure<arith::ShRSIOp>(value, wideValue(63));
    result = pure<arith::XOrIOp>(
        pure<arith::DivUIOp>(pure<arith::XOrIOp>(value, sign), by), sign);
  }
  return divisor.lowest() > 0
             ? result
             : pure<arith::MulIOp>(result, wideValue(oneIfAtLeast(divisor, 1)));
}

Value IndexBuilder::wideValue(Extent extent) {
  if (extent.isFixed())
    return constant(getI64IntegerAttr(extent.fixed()));
  if (Value known = extentValues.lookup(extent))
    return known;
  auto [kind, lhs, rhs] = extent.node();
  assert(kind != Extent::Node::Dim && "the kernel does not take this size");
  Value result;
  if (kind == Extent::Node::FloorDiv) {
    result = floorQuotient(lhs, rhs);
  } else {
    Value a = wideValue(lhs), b = wideValue(rhs);
    result = kind == Extent::Node::Add        ? pure<arith::AddIOp>(a, b)
             : kind == Extent::Node::Multiply ? pure<arith::MulIOp>(a, b)
             : kind == Extent::Node::Min      ? pure<arith::MinSIOp>(a, b)
                                              : pure<arith::MaxSIOp>(a, b);
  }
  return extentValues[extent] = result;
}

/// The number in `extent`, which an address takes as its displacement.
static Extent numberIn(Extent extent) {
  if (extent.isFixed())
    return extent;
  Extent::Node node = extent.node();
  return node.kind == Extent::Node::Add && node.rhs.isFixed() ? node.rhs : 0;
}

Value IndexBuilder::value(const Index &index) {
  auto number = [&](Extent n) {
    if (n.isFixed())
      return constant(getIntegerAttr(
          indexType, APInt(64, n.fixed()).trunc(indexType.getWidth())));
    return indexType.getWidth() == 64
               ? wideValue(n)
               : pure<arith::TruncIOp>(indexType, wideValue(n));
  };
  // Outer values first, so that the partial sums leave the inner loops.
  auto terms = index.terms;
  llvm::sort(terms, [](auto a, auto b) {
    return depthOf(a.first.getParentBlock()) <
           depthOf(b.first.getParentBlock());
  });
  Value sum;
  auto add = [&](Value term) {
    sum = sum ? pure<arith::AddIOp>(sum, term) : term;
  };
  for (auto [term, factor] : terms)
    add(factor == 1 ? term : pure<arith::MulIOp>(term, number(factor)));
  if (!sum || index.constant != 0)
    add(number(index.constant));
  return sum;
}

Index IndexBuilder::quotient(const Index &index, Extent divisor) {
  if (index.isConstant())
    return floorDiv(index.constant, divisor);
  if (divisor == 1)
    return index;
  return pure<arith::DivUIOp>(value(index), value(divisor));
}

Index IndexBuilder::remainder(const Index &index, Extent divisor) {
  if (index.isConstant() || divisor == 1)
    return floorMod(index.constant, divisor);
  return pure<arith::RemUIOp>(value(index), value(divisor));
}

Index IndexBuilder::minimum(const Index &a, const Index &b) {
  if (a.isConstant() && b.isConstant())
    return min(a.constant, b.constant);
  return pure<arith::MinSIOp>(value(a), value(b));
}

Value IndexBuilder::compare(arith::CmpIPredicate predicate, const Index &a,
                            const Index &b) {
  return pure<arith::CmpIOp>(predicate, value(a), value(b));
}

Index IndexBuilder::select(Value condition, const Index &ifTrue,
                           const Index &ifFalse) {
  Value first = value(ifTrue), second = value(ifFalse);
  return pure<arith::SelectOp>(condition, first, second);
}

Value IndexBuilder::both(Value a, Value b) {
  if (a && b)
    return pure<arith::AndIOp>(a, b);
  return a ? a : b;
}

Point IndexBuilder::delinearize(Index index, Extents extents) {
  Point digits(extents.size());
  for (size_t i = extents.size(); i-- > 0;) {
    if (product(extents.take_front(i)) == 1) {
      digits[i] = extents[i] == 1 ? Index() : index;
      break;
    }
    digits[i] = remainder(index, extents[i]);
    index = quotient(index, extents[i]);
  }
  return digits;
}

Index IndexBuilder::at(const LinearIndex &index, const Point &point) const {
  Index sum = index.offset;
  for (auto [step, position] : llvm::zip_equal(index.steps, point))
    sum += position * step;
  return sum;
}

Value IndexBuilder::advance(Value pointer, Type element, const Index &offset) {
  if (element.isInteger(1))
    element = getI8Type();
  auto step = [&](const Index &part) {
    if (!part.isConstant() || part.constant != 0)
      pointer = pure<LLVM::GEPOp>(pointer.getType(), element, pointer,
                                  ValueRange{value(part)});
  };
  // Only the innermost loop's own terms stay in it. LLVM would take a sum apart
  // again, and then add each part in every step.
  int deepest = 0;
  for (auto [term, factor] : offset.terms)
    deepest = std::max(deepest, depthOf(term.getParentBlock()));
  Index inner;
  for (auto [term, factor] : offset.terms)
    if (depthOf(term.getParentBlock()) == deepest)
      inner += Index(term) * factor;
  Extent number = numberIn(offset.constant);
  step(offset - inner - number);
  step(inner);
  step(number);
  return pointer;
}

Values IndexBuilder::loop(const Index &end, const Index &step,
                          ValueRange carried,
                          function_ref<Values(Index, Values)> body) {
  if (end.isConstant() && end.constant.highest() <= 0)
    return carried;
  if (end.isConstant() && step.isConstant() && end.constant.lowest() > 0 &&
      surely::atMost(end.constant, step.constant))
    return body(0, carried);
  // One at a time: the order in which arguments are evaluated is not defined.
  Value zero = value(0), limit = value(end), stride = value(step);
  auto loop =
      scf::ForOp::create(*this, zero, limit, stride, carried,
                         [](OpBuilder &, Location, Value, ValueRange) {});
  InsertionGuard guard(*this);
  setInsertionPointToEnd(loop.getBody());
  Values results = body(loop.getInductionVar(),
                        llvm::to_vector_of<Value>(loop.getRegionIterArgs()));
  scf::YieldOp::create(*this, results);
  return loop.getResults();
}

void IndexBuilder::loop(const Index &end, const Index &step,
                        function_ref<void(Index)> body) {
  loop(end, step, {}, [&](Index position, const Values &) {
    body(std::move(position));
    return Values();
  });
}

Values IndexBuilder::loopWhile(ValueRange carried,
                               function_ref<Value(Values)> goesOn,
                               function_ref<Values(Values)> body) {
  auto loop = scf::WhileOp::create(*this, carried.getTypes(), carried, nullptr,
                                   nullptr);
  InsertionGuard guard(*this);
  setInsertionPointToEnd(loop.getBeforeBody());
  Value holds = goesOn(llvm::to_vector_of<Value>(loop.getBeforeArguments()));
  scf::ConditionOp::create(*this, holds, loop.getBeforeArguments());
  setInsertionPointToEnd(loop.getAfterBody());
  Values next = body(llvm::to_vector_of<Value>(loop.getAfterArguments()));
  scf::YieldOp::create(*this, next);
  return loop.getResults();
}

Values IndexBuilder::choose(Value condition, function_ref<Values()> ifTrue,
                            function_ref<Values()> ifFalse) {
  // The types of the results are known only once an arm is built.
  auto draft = scf::IfOp::create(*this, TypeRange{}, condition,
                                 /*addThenBlock=*/true, /*addElseBlock=*/true);
  Values results;
  for (auto [block, arm] : {std::pair(draft.thenBlock(), ifTrue),
                            std::pair(draft.elseBlock(), ifFalse)}) {
    InsertionGuard guard(*this);
    setInsertionPointToEnd(block);
    results = arm();
    scf::YieldOp::create(*this, results);
  }
  auto branch =
      scf::IfOp::create(*this, ValueRange(results).getTypes(), condition,
                        /*addThenBlock=*/false, /*addElseBlock=*/false);
  branch.getThenRegion().takeBody(draft.getThenRegion());
  branch.getElseRegion().takeBody(draft.getElseRegion());
  draft.erase();
  return branch.getResults();
}

void IndexBuilder::onlyIf(Value condition, function_ref<void()> body) {
  if (!condition)
    return body();
  auto branch = scf::IfOp::create(*this, condition, /*withElseRegion=*/false);
  InsertionGuard guard(*this);
  setInsertionPointToStart(branch.thenBlock());
  body();
}
