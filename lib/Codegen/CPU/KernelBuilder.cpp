#include "CPU/KernelBuilder.h"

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

Index Index::operator*(int64_t factor) const {
  Index scaled(constant * factor);
  if (factor != 0)
    for (auto [value, own] : terms)
      scaled.terms.emplace_back(value, own * factor);
  return scaled;
}

KernelBuilder::KernelBuilder(func::FuncOp source, const Target &target,
                             VectorLanes lanes)
    : ImplicitLocOpBuilder(source.getLoc(), source), target(target),
      lanes(lanes), kernelModule(source->getParentOfType<ModuleOp>()) {
  Type pointer = getType<LLVM::LLVMPointerType>();
  entry = func::FuncOp::create(
              *this, source.getName(),
              getFunctionType({pointer, getI64Type(), pointer}, {}))
              .addEntryBlock();
  task = entry->getArgument(1);
  scratch = entry->getArgument(2);
  setInsertionPointToStart(entry);
  setInsertionPoint(func::ReturnOp::create(*this));
  for (int64_t i = 0; i < source.getNumArguments(); ++i)
    addresses.push_back(LLVM::LoadOp::create(
        *this, pointer, advance(entry->getArgument(0), pointer, i)));
}

Value KernelBuilder::addressOf(Value buffer) {
  return addresses[cast<BlockArgument>(buffer).getArgNumber()];
}

unsigned KernelBuilder::SameOp::getHashValue(const Operation *op) {
  return OperationEquivalence::computeHash(
      const_cast<Operation *>(op), OperationEquivalence::directHashValue,
      OperationEquivalence::ignoreHashValue,
      OperationEquivalence::IgnoreLocations);
}

bool KernelBuilder::SameOp::isEqual(const Operation *a, const Operation *b) {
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

Value KernelBuilder::intern(Operation *op) {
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

Value KernelBuilder::constant(TypedAttr value) {
  return pure<arith::ConstantOp>(value);
}

Value KernelBuilder::value(const Index &index) {
  auto number = [&](int64_t n) { return constant(getI64IntegerAttr(n)); };
  // Outer values first, so that the partial sums leave the inner loops.
  auto terms = index.terms;
  llvm::stable_sort(terms, [](auto a, auto b) {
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

Index KernelBuilder::quotient(const Index &index, int64_t divisor) {
  if (index.isConstant())
    return index.constant / divisor;
  if (divisor == 1)
    return index;
  return pure<arith::DivUIOp>(value(index), value(divisor));
}

Index KernelBuilder::remainder(const Index &index, int64_t divisor) {
  if (index.isConstant() || divisor == 1)
    return index.constant % divisor;
  return pure<arith::RemUIOp>(value(index), value(divisor));
}

Index KernelBuilder::minimum(const Index &a, const Index &b) {
  if (a.isConstant() && b.isConstant())
    return std::min(a.constant, b.constant);
  return pure<arith::MinSIOp>(value(a), value(b));
}

Value KernelBuilder::compare(arith::CmpIPredicate predicate, const Index &a,
                             const Index &b) {
  return pure<arith::CmpIOp>(predicate, value(a), value(b));
}

Value KernelBuilder::both(Value a, Value b) {
  if (a && b)
    return pure<arith::AndIOp>(a, b);
  return a ? a : b;
}

Point KernelBuilder::delinearize(Index index, ArrayRef<int64_t> extents) {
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

Value KernelBuilder::advance(Value pointer, Type element, const Index &offset) {
  if (element.isInteger(1))
    element = getI8Type();
  auto step = [&](const Index &part) {
    if (!part.isConstant() || part.constant != 0)
      pointer = pure<LLVM::GEPOp>(pointer.getType(), element, pointer,
                                  ValueRange{value(part)});
  };
  Index variable = offset;
  variable.constant = 0;
  step(variable);
  step(offset.constant);
  return pointer;
}

VectorType KernelBuilder::vectorOf(Type scalar) const {
  return VectorType::get({lanes.least}, scalar, {target.scalable});
}

Value KernelBuilder::splat(TypedAttr scalar) {
  return constant(DenseElementsAttr::get(vectorOf(scalar.getType()),
                                         ArrayRef<Attribute>(scalar)));
}

Value KernelBuilder::laneNumbers() {
  VectorType type = vectorOf(getI64Type());
  if (target.scalable)
    return pure<LLVM::StepVectorOp>(type);
  return constant(
      DenseIntElementsAttr::get(type, llvm::to_vector(llvm::seq(lanes.least))));
}

Value KernelBuilder::usedLanes() {
  Index scale = pure<LLVM::vscale>(getI64Type());
  return value(minimum(scale * lanes.least, lanes.most));
}

Values KernelBuilder::loop(const Index &end, const Index &step,
                           ValueRange carried,
                           function_ref<Values(Index, Values)> body) {
  if (end.isConstant() && end.constant <= 0)
    return carried;
  if (end.isConstant() && step.isConstant() && end.constant <= step.constant)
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

void KernelBuilder::loop(const Index &end, const Index &step,
                         function_ref<void(Index)> body) {
  loop(end, step, {}, [&](Index position, const Values &) {
    body(std::move(position));
    return Values();
  });
}

Values KernelBuilder::choose(Value condition, function_ref<Values()> ifTrue,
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

void KernelBuilder::onlyIf(Value condition, function_ref<void()> body) {
  if (!condition)
    return body();
  auto branch = scf::IfOp::create(*this, condition, /*withElseRegion=*/false);
  InsertionGuard guard(*this);
  setInsertionPointToStart(branch.thenBlock());
  body();
}

void KernelBuilder::forEachTile(const Index &first, int64_t block,
                                int64_t total, int64_t size,
                                function_ref<void(Index, int64_t)> body) {
  bool isOnlyBlock = block >= total;
  Index length = isOnlyBlock          ? Index(total)
                 : total % block == 0 ? Index(block)
                                      : minimum(block, Index(total) - first);
  Index whole = quotient(length, size);
  loop(whole, 1, [&](Index tile) { body(std::move(tile), size); });
  if (total % size != 0)
    onlyIf(isOnlyBlock
               ? Value()
               : compare(arith::CmpIPredicate::sgt, first + block, total),
           [&] { body(total % block / size, total % size); });
}

void KernelBuilder::forEachColumnTile(
    const Index &first, int64_t block, int64_t total, int64_t vectors,
    function_ref<void(ArrayRef<Columns>)> body) {
  if (!target.scalable) {
    int64_t width = vectors * lanes.least;
    return forEachTile(
        first, block, total, width, [&](const Index &tile, int64_t size) {
          SmallVector<Columns> columns;
          for (int64_t done = 0; done < size; done += lanes.least)
            columns.push_back({first + tile * width + done,
                               std::min(lanes.least, size - done)});
          body(columns);
        });
  }
  Index used = usedLanes();
  Index length = minimum(block, Index(total) - first);
  loop(length, used * vectors, [&](const Index &tile) {
    SmallVector<Columns> columns;
    for (int64_t vector = 0; vector < vectors; ++vector) {
      Index start = tile + used * vector;
      Value from = value(start), to = value(minimum(length, start + used));
      columns.push_back(
          {first + start, 0,
           pure<LLVM::GetActiveLaneMaskOp>(vectorOf(getI1Type()), from, to)});
    }
    body(columns);
  });
}
