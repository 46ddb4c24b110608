// A PTX kernel, decoded for the interpreter.
#ifndef DLC_STANDIN_KERNEL_H
#define DLC_STANDIN_KERNEL_H

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace standin {

/// Thrown for whatever a driver or a GPU would refuse.
struct Failure {
  /// A CUresult.
  int code;
  std::string reason;
};
constexpr int kInvalidValue = 1, kInvalidPtx = 218, kIllegalAddress = 700,
              kMisalignedAddress = 716, kLaunchFailed = 719;

struct Type {
  /// 'b', 'u', 's', 'f' or 'p', as PTX's types begin.
  char kind = 'b';
  int bits = 64;
};

struct Thread;

struct Instruction {
  void (*execute)(const Instruction &, Thread &) = nullptr;
  /// Only a conversion has two types.
  Type result, type;
  /// It runs if register `guard` equals `guardValue`.
  uint32_t guard = 0;
  bool guardValue = false;
  bool isShared = false;
  /// Registers, in the order written. Those in braces count one by one.
  uint8_t count = 0;
  std::array<uint32_t, 6> operands{};
  /// Of each operand that is an address.
  std::array<int64_t, 6> offsets{};
  /// Of a branch.
  int64_t target = 0;
};

/// The registers that every kernel has. Its parameters follow.
enum : uint8_t { kZero, kThreadId, kBlockId, kFirstParameter };

struct Kernel {
  std::string name;
  std::vector<Instruction> code;
  /// As they start. A number in the text is a register that holds it.
  std::vector<uint64_t> registers;
  size_t parameters = 0, requiredThreads = 0, sharedBytes = 0;
  bool synchronizes = false;
};

struct Program {
  int capability = 0;
  std::map<std::string, Kernel> kernels;
};

/// Accepts only what LLVM emits for IEEE arithmetic, so an approximate or
/// contractible instruction is an error.
Program parsePtx(const std::string &text);

/// Sets `execute` and the types for an opcode such as `mul.lo.s32`.
void decode(const std::string &opcode, bool resultIsList,
            Instruction &instruction);

} // namespace standin

#endif // DLC_STANDIN_KERNEL_H
