// What each PTX instruction does, after NVIDIA's PTX ISA reference.
#include "Grid.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace standin {
namespace {

using Integer = __int128;
using Bits = unsigned __int128;
using Execute = void (*)(const Instruction &, Thread &);
using Table = std::map<std::string, Execute>;

/// Registers hold values extended to 64 bits, as a narrow load leaves them.
Integer extend(Bits value, Type type) {
  int unused = 128 - type.bits;
  value <<= unused;
  return type.kind == 's' ? Integer(value) >> unused : Integer(value >> unused);
}

/// The operands of one instruction in one thread. Number 0 is the result.
struct Operands {
  const Instruction &instruction;
  Thread &thread;

  uint64_t &raw(int i) const {
    return thread.registers[instruction.operands[i]];
  }
  Integer operator[](int i) const { return extend(raw(i), instruction.type); }
  uint64_t address(int i) const { return raw(i) + instruction.offsets[i]; }
  int bits() const { return instruction.type.bits; }
  int shift(int i) const { return int(std::min<uint32_t>(raw(i), bits())); }
  Bits product() const { return Bits((*this)[1]) * Bits((*this)[2]); }
  Integer divisor() const {
    if ((*this)[2] == 0)
      throw Failure{kLaunchFailed,
                    "a division by zero, whose result is undefined"};
    return (*this)[2];
  }
  template <typename Real> Real real(int i) const {
    Real value;
    memcpy(&value, &raw(i), sizeof value);
    return value;
  }
  /// Exact for both types.
  double number(int i) const {
    return bits() == 32 ? real<float>(i) : real<double>(i);
  }

  void set(Bits value) const { raw(0) = extend(value, instruction.result); }
  /// A GPU has one f32 NaN.
  void setReal(float value) const {
    raw(0) = std::isnan(value) ? 0x7fffffff : std::bit_cast<uint32_t>(value);
  }
  void setReal(double value) const { raw(0) = std::bit_cast<uint64_t>(value); }
  template <typename Number> void setRounded(Number value) const {
    instruction.result.bits == 32 ? setReal(float(value))
                                  : setReal(double(value));
  }
};

template <void (*Do)(Operands)>
void with(const Instruction &instruction, Thread &thread) {
  Do({instruction, thread});
}

#define DOES(...) with<+[]([[maybe_unused]] Operands o) { __VA_ARGS__; }>
#define GIVES(...) DOES(o.set(__VA_ARGS__))
/// In terms of `a`, `b` and `c`, in the instruction's own precision.
#define GIVES_REAL(...)                                                        \
  DOES(auto compute =                                                          \
           [&]<typename Real>(Real) {                                          \
             [[maybe_unused]] Real a = o.real<Real>(1), b = o.real<Real>(2),   \
                                   c = o.real<Real>(3);                        \
             o.setReal(Real(__VA_ARGS__));                                     \
           };                                                                  \
       o.bits() == 32 ? compute(0.0F) : compute(0.0))

Bits lowBits(int count) { return (Bits(1) << count) - 1; }

Bits extractField(Operands o) {
  int start = std::min<int>(uint8_t(o.raw(2)), o.bits());
  int length = std::min<int>(uint8_t(o.raw(3)), o.bits());
  return length == 0 ? 0
                     : extend(o[1] >> start, {o.instruction.type.kind, length});
}

Bits insertField(Operands o) {
  Bits mask = lowBits(std::min<int>(uint8_t(o.raw(4)), o.bits())) << o.shift(3);
  return (o[2] & ~mask) | (Bits(o[1]) << o.shift(3) & mask);
}

Bits joined(Operands o) { return o[2] << 32 | o[1]; }

Bits permuteBytes(Operands o) {
  Bits result = 0;
  for (int i = 0; i < 4; ++i) {
    int choice = int(o[3] >> 4 * i & 15);
    auto byte = int8_t(joined(o) >> 8 * (choice & 7));
    result |= Bits(uint8_t(choice & 8 ? byte >> 7 : byte)) << 8 * i;
  }
  return result;
}

/// The opcode's two types are those of the factors.
Bits dotOfBytes(Operands o) {
  Integer sum = o[3];
  for (int shift = 0; shift < 32; shift += 8)
    sum += extend(o.raw(1) >> shift, {o.instruction.result.kind, 8}) *
           extend(o.raw(2) >> shift, {o.instruction.type.kind, 8});
  return sum;
}

/// Orders -0 below +0, and prefers a number to a NaN.
double larger(double a, double b) {
  return std::isnan(a) || b > a || (a == b && std::signbit(a)) ? b : a;
}

/// To a float, or to the nearest integer of the result's type. NaN gives 0 from
/// f32 to at most 32 bits, and otherwise the top bit alone.
void convertWhole(Operands o, double whole) {
  Type to = o.instruction.result;
  if (to.kind == 'f')
    return o.setRounded(whole);
  if (std::isnan(whole))
    return o.set(Bits(o.bits() == 64 || to.bits == 64) << (to.bits - 1));
  auto most = Integer(lowBits(to.bits - (to.kind == 's')));
  auto value = Integer(std::clamp(whole, -0x1p70, 0x1p70));
  o.set(std::clamp(value, to.kind == 's' ? -most - 1 : 0, most));
}

void access(Operands o, bool writes) {
  const Instruction &instruction = o.instruction;
  int values = instruction.count - 1, size = o.bits() / 8;
  uint64_t address = o.address(writes ? 0 : values);
  size_t bytes = size_t(values) * size;
  if (address % bytes != 0)
    throw Failure{kMisalignedAddress, "a misaligned access"};
  char *data =
      instruction.isShared
          ? o.thread.shared->at(address, bytes,
                                int(o.thread.registers[kThreadId]), writes)
          : o.thread.global->at(address, bytes);
  for (int i = 0; i < values; ++i, data += size) {
    uint64_t value = 0;
    if (writes) {
      memcpy(data, &o.raw(i + 1), size);
    } else {
      memcpy(&value, data, size);
      o.raw(i) = extend(value, instruction.type);
    }
  }
}

char *sharedToWrite(Operands o, uint64_t address, size_t bytes) {
  return o.thread.shared->at(address, bytes, int(o.thread.registers[kThreadId]),
                             /*writes=*/true);
}

/// Until the thread waits for it, the place holds NaNs.
void startCopy(Operands o) {
  size_t bytes = o.raw(2),
         read = o.instruction.count > 3 ? uint32_t(o.raw(3)) : bytes;
  if (o.address(0) % bytes != 0 || (read != 0 && o.address(1) % bytes != 0) ||
      read > bytes)
    throw Failure{kMisalignedAddress, "a misaligned copy"};
  Thread::Copy &copy =
      o.thread.copies.emplace_back(Thread::Copy{o.address(0), bytes});
  if (read != 0)
    memcpy(copy.data.data(), o.thread.global->at(o.address(1), read), read);
  memset(sharedToWrite(o, copy.to, bytes), 0xff, bytes);
}

void finishCopies(Operands o) {
  for (const Thread::Copy &copy : o.thread.copies)
    memcpy(sharedToWrite(o, copy.to, copy.bytes), copy.data.data(), copy.bytes);
  o.thread.copies.clear();
}

void pack(Operands o) {
  int parts = o.instruction.count - 1, size = o.bits() / parts;
  Bits whole = 0;
  for (int i = 0; i < parts; ++i)
    whole |= (o.raw(i + 1) & lowBits(size)) << i * size;
  o.set(whole);
}

void unpack(Operands o) {
  int parts = o.instruction.count - 1, size = o.bits() / parts;
  Bits whole = o.raw(parts);
  for (int i = 0; i < parts; ++i)
    o.raw(i) = whole >> i * size & lowBits(size);
}

/// Over the whole warp. A lane with no source keeps its own value.
void shuffle(Operands o, int (*source)(int lane, int operand)) {
  int lane = int(o.thread.registers[kThreadId] % kWarp);
  int from = source(lane, int(o.raw(2) % kWarp));
  o.thread.sourceLane = from >= 0 && from < kWarp ? from : lane;
  o.thread.offered = o.raw(1);
  o.thread.state = Thread::AtShuffle;
}

// clang-format off
const Table kForAnyType = {
    {"mov", with<pack>},
    {"cvt.f32.f16", DOES(o.setReal(float(o.real<_Float16>(1))))},
    {"cvt.f64.f16", DOES(o.setReal(double(o.real<_Float16>(1))))},
    {"ld.param", GIVES(o.raw(1))},
    {"ld", DOES(access(o, false))},
    {"st", DOES(access(o, true))},
    {"selp", GIVES(o.raw(o.raw(3) & 1 ? 1 : 2))},
    {"bra", DOES(o.thread.next = o.instruction.target)},
    {"bra.uni", DOES(o.thread.next = o.instruction.target)},
    {"ret", DOES(o.thread.state = Thread::Ended)},
    {"bar.sync", DOES(o.thread.state = Thread::AtBarrier)},
    {"bar.warp.sync", DOES(o.thread.state = Thread::AtWarpBarrier)},
    {"cp.async.ca", with<startCopy>},
    {"cp.async.cg", with<startCopy>},
    {"cp.async.wait_all", with<finishCopies>},
    {"shfl.sync.idx", DOES(shuffle(o, [](int, int b) { return b; }))},
    {"shfl.sync.up", DOES(shuffle(o, [](int a, int b) { return a - b; }))},
    {"shfl.sync.down", DOES(shuffle(o, [](int a, int b) { return a + b; }))},
    {"shfl.sync.bfly", DOES(shuffle(o, [](int a, int b) { return a ^ b; }))}};

const Table kForIntegers = {
    {"add", GIVES(o[1] + o[2])},
    {"sub", GIVES(o[1] - o[2])},
    {"neg", GIVES(-o[1])},
    {"abs", GIVES(o[1] < 0 ? -o[1] : o[1])},
    {"mul.lo", GIVES(o.product())},
    {"mul.hi", GIVES(o.product() >> o.bits())},
    {"mul.wide", GIVES(o.product())},
    {"mad.lo", GIVES(o.product() + o.raw(3))},
    {"mad.wide", GIVES(o.product() + o.raw(3))},
    {"div", GIVES(o[1] / o.divisor())},
    {"rem", GIVES(o[1] % o.divisor())},
    {"min", GIVES(std::min(o[1], o[2]))},
    {"max", GIVES(std::max(o[1], o[2]))},
    {"and", GIVES(o[1] & o[2])},
    {"or", GIVES(o[1] | o[2])},
    {"xor", GIVES(o[1] ^ o[2])},
    {"not", GIVES(~o[1])},
    {"shl", GIVES(Bits(o[1]) << o.shift(2))},
    {"shr", GIVES(o[1] >> o.shift(2))},
    {"shf.l.wrap", GIVES(joined(o) << (o.raw(3) & 31) >> 32)},
    {"shf.r.wrap", GIVES(joined(o) >> (o.raw(3) & 31))},
    {"bfe", GIVES(extractField(o))},
    {"bfi", GIVES(insertField(o))},
    {"prmt", GIVES(permuteBytes(o))},
    {"dp4a", GIVES(dotOfBytes(o))},
    {"popc", GIVES(std::popcount(uint64_t(o[1])))},
    {"clz", GIVES(o.bits() - std::bit_width(uint64_t(o[1])))},
    {"setp.eq", GIVES(o[1] == o[2])},
    {"setp.ne", GIVES(o[1] != o[2])},
    {"setp.lt", GIVES(o[1] < o[2])},
    {"setp.le", GIVES(o[1] <= o[2])},
    {"setp.gt", GIVES(o[1] > o[2])},
    {"setp.ge", GIVES(o[1] >= o[2])},
    {"cvt", GIVES(o[1])},
    {"cvt.rn", DOES(o.setRounded(o[1]))}};

const Table kForFloats = {
    {"add.rn", GIVES_REAL(a + b)},
    {"sub.rn", GIVES_REAL(a - b)},
    {"mul.rn", GIVES_REAL(a * b)},
    {"div.rn", GIVES_REAL(a / b)},
    {"rcp.rn", GIVES_REAL(1 / a)},
    {"sqrt.rn", GIVES_REAL(std::sqrt(a))},
    {"fma.rn", GIVES_REAL(std::fma(a, b, c))},
    {"neg", GIVES_REAL(-a)},
    {"abs", GIVES_REAL(std::abs(a))},
    {"copysign", GIVES((o[2] & lowBits(o.bits() - 1)) | (o[1] & ~lowBits(o.bits() - 1)))},
    {"max", GIVES_REAL(larger(a, b))},
    {"min", GIVES_REAL(-larger(-a, -b))},
    {"max.NaN", GIVES_REAL(std::isunordered(a, b) ? NAN : larger(a, b))},
    {"min.NaN", GIVES_REAL(std::isunordered(a, b) ? NAN : -larger(-a, -b))},
    {"setp.eq", GIVES(o.number(1) == o.number(2))},
    {"setp.ne", GIVES(std::islessgreater(o.number(1), o.number(2)))},
    {"setp.lt", GIVES(o.number(1) < o.number(2))},
    {"setp.le", GIVES(o.number(1) <= o.number(2))},
    {"setp.gt", GIVES(o.number(1) > o.number(2))},
    {"setp.ge", GIVES(o.number(1) >= o.number(2))},
    {"setp.equ", GIVES(!std::islessgreater(o.number(1), o.number(2)))},
    {"setp.neu", GIVES(o.number(1) != o.number(2))},
    {"setp.ltu", GIVES(!(o.number(1) >= o.number(2)))},
    {"setp.leu", GIVES(!(o.number(1) > o.number(2)))},
    {"setp.gtu", GIVES(!(o.number(1) <= o.number(2)))},
    {"setp.geu", GIVES(!(o.number(1) < o.number(2)))},
    {"setp.num", GIVES(!std::isunordered(o.number(1), o.number(2)))},
    {"setp.nan", GIVES(std::isunordered(o.number(1), o.number(2)))},
    {"cvt", DOES(o.setRounded(o.number(1)))},
    {"cvt.rn", DOES(o.setRounded(o.number(1)))},
    {"cvt.rni", DOES(convertWhole(o, std::nearbyint(o.number(1))))},
    {"cvt.rzi", DOES(convertWhole(o, std::trunc(o.number(1))))},
    {"cvt.rmi", DOES(convertWhole(o, std::floor(o.number(1))))},
    {"cvt.rpi", DOES(convertWhole(o, std::ceil(o.number(1))))}};
// clang-format on

/// Takes a type off the end of `name`, if there is one.
bool takeType(std::string &name, Type &type) {
  size_t dot = name.rfind('.');
  std::string last = dot == std::string::npos ? "" : name.substr(dot + 1);
  if (last == "pred")
    type = {'p', 1};
  else if (last.size() > 1 && strchr("busf", last[0]) && isdigit(last[1]) &&
           last != "f16" && last.find('x') == std::string::npos)
    type = {last[0], std::stoi(last.substr(1))};
  else
    return false;
  name.erase(dot);
  return true;
}

bool takeWord(std::string &name, const std::string &word) {
  if (!name.ends_with(word))
    return false;
  name.erase(name.size() - word.size());
  return true;
}

} // namespace

void decode(const std::string &opcode, bool resultIsList,
            Instruction &instruction) {
  std::string name = opcode;
  takeType(name, instruction.type);
  instruction.result = instruction.type;
  takeType(name, instruction.result);
  if (name.ends_with(".wide"))
    instruction.result.bits *= 2;
  if (!takeWord(name, ".v2"))
    takeWord(name, ".v4");
  takeWord(name, ".global");
  instruction.isShared = takeWord(name, ".shared");
  if (name == "mov" && resultIsList) {
    instruction.execute = with<unpack>;
    return;
  }
  for (const Table *table :
       {&kForAnyType,
        instruction.type.kind == 'f' ? &kForFloats : &kForIntegers})
    if (auto found = table->find(name); found != table->end())
      instruction.execute = found->second;
  if (!instruction.execute)
    throw Failure{kInvalidPtx, "the stand-in has no instruction " + opcode};
}

} // namespace standin
