// What code generation knows about a machine. Each is a row of this table.
#ifndef DLC_CODEGEN_TARGET_H
#define DLC_CODEGEN_TARGET_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

namespace dlc {

struct Target {
  enum class Arch : uint8_t { X86, AArch64 };

  /// The instructions that multiply integers and add up their neighbours.
  enum Dots : uint8_t {
    /// Two products of 16-bit numbers.
    Pairs = 1,
    /// Four products of bytes, both signed or both unsigned.
    LikeBytes = 2,
    /// Four of unsigned by signed bytes.
    MixedBytes = 4
  };

  /// As `--target` spells it.
  llvm::StringRef name;
  Arch arch = Arch::X86;
  /// The CPU and features, as LLVM spells them.
  llvm::StringRef cpu, features;
  /// What the target asks of a CPU, in words.
  llvm::StringRef requirement;
  /// The x86-64 level whose instructions the code uses.
  int x86Level = 0;
  bool usesSve = false;
  unsigned dots = 0;

  /// The vector length, or its minimum if it is known only at run time.
  int vectorBytes = 0;
  bool scalable = false;
  int vectorRegisters = 0;
  /// Whether masked loads and stores are as fast as plain ones.
  bool hasMasks = false;
  /// Whether a multiply-add can broadcast one lane of a register, and loads are
  /// dear enough that it should.
  bool multipliesByLane = false;
  /// The vectors of one row of a contraction's register tile.
  int tileVectors = 0;
  /// Of one core. A row has those of a typical CPU, and `host` its own.
  int l1Bytes = 0, l2Bytes = 0;

  /// Of a GPU, whose `arch` is that of the CPU that drives it: its compute
  /// capability, as in 80 for 8.0, and how many blocks it works on side by
  /// side.
  int capability = 0, multiprocessors = 0;
  /// If not 0, the only tile of a product that is to be tried.
  int tileRows = 0, tileColumns = 0;
  bool isGpu() const { return capability != 0; }

  /// `host` becomes the best target that this machine runs. Fails, with a
  /// message for the user, for an unknown name or a host that runs none.
  static llvm::Expected<Target> lookup(llvm::StringRef name);

  /// What `lookup` takes to give this again: the name, and for a CPU its caches
  /// in KiB, as in `x86-64-v3@32/512`, or for a GPU any tile, as in
  /// `sm_90@64x32`.
  std::string spelling() const;

  /// Without the extension that its name gives after a `+`.
  Target base() const;

  llvm::StringRef triple() const;
  /// Whether this machine has the target's architecture. If not, its code needs
  /// an emulator.
  bool isHostArch() const;
};

} // namespace dlc

#endif // DLC_CODEGEN_TARGET_H
