#include "dlc/Codegen/Target.h"

#include "dlc/Support/Error.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"

#include <unistd.h>

using namespace llvm;
using namespace dlc;

constexpr int kKiB = 1024;

/// `prefetchw` is not part of a level, but does nothing on a CPU that lacks it.
constexpr Target kAvx2 = {.name = "x86-64-v3",
                          .cpu = "x86-64-v3",
                          .features = "+prfchw",
                          .requirement = "AVX2 and FMA (x86-64-v3)",
                          .x86Level = 3,
                          .dots = Target::Pairs,
                          .vectorBytes = 32,
                          .vectorRegisters = 16,
                          .tileVectors = 2,
                          .l1Bytes = 32 * kKiB,
                          .l2Bytes = 512 * kKiB};

constexpr Target kAvx512 = {.name = "x86-64-v4",
                            .cpu = "x86-64-v4",
                            .features = "+prfchw,-prefer-256-bit",
                            .requirement = "AVX-512 (x86-64-v4)",
                            .x86Level = 4,
                            .dots = Target::Pairs,
                            .vectorBytes = 64,
                            .vectorRegisters = 32,
                            .hasMasks = true,
                            .tileVectors = 4,
                            .l1Bytes = 32 * kKiB,
                            .l2Bytes = 1024 * kKiB};

constexpr Target kNeon = {.name = "aarch64-neon",
                          .arch = Target::Arch::AArch64,
                          .cpu = "generic",
                          .features = "+neon",
                          .requirement = "AArch64 with NEON",
                          .vectorBytes = 16,
                          .vectorRegisters = 32,
                          .multipliesByLane = true,
                          .tileVectors = 4,
                          .l1Bytes = 64 * kKiB,
                          .l2Bytes = 1024 * kKiB};

constexpr Target sve(StringRef name, StringRef requirement, int fixedBytes) {
  Target target = kNeon;
  target.name = name;
  target.features = "+sve";
  target.requirement = requirement;
  target.usesSve = target.hasMasks = true;
  target.dots = Target::LikeBytes;
  target.multipliesByLane = false;
  target.scalable = fixedBytes == 0;
  target.vectorBytes = std::max(fixedBytes, kNeon.vectorBytes);
  return target;
}

/// AVX-512's tiles, packing and masks in AVX2 instructions, so that machines
/// without it can test them.
constexpr Target avx512OnAvx2() {
  Target target = kAvx512;
  target.name = "x86-64-v4-on-v3";
  target.cpu = kAvx2.cpu;
  target.requirement = kAvx2.requirement;
  target.x86Level = kAvx2.x86Level;
  return target;
}

constexpr Target kSve =
    sve("aarch64-sve", "SVE with a vector length that is a power of two", 0);

constexpr Target gpu(StringRef name, StringRef ptxVersion,
                     StringRef requirement, int capability,
                     int multiprocessors) {
  return {.name = name,
#ifdef __aarch64__
          .arch = Target::Arch::AArch64,
#endif
          .cpu = name,
          .features = ptxVersion,
          .requirement = requirement,
          .dots = Target::LikeBytes | Target::MixedBytes,
          .capability = capability,
          .multiprocessors = multiprocessors};
}

constexpr Target extended(Target target, StringRef name, StringRef features,
                          StringRef requirement, unsigned dots) {
  target.name = name;
  target.features = features;
  target.requirement = requirement;
  target.dots |= dots;
  return target;
}

constexpr Target kAvxVnni =
    extended(kAvx2, "x86-64-v3+vnni", "+prfchw,+avxvnni,+fast-dpwssd",
             "AVX2, FMA and AVX-VNNI", Target::MixedBytes);
constexpr Target kAvx512Vnni =
    extended(kAvx512, "x86-64-v4+vnni",
             "+prfchw,-prefer-256-bit,+avx512vnni,+fast-dpwssd",
             "AVX-512 with VNNI", Target::MixedBytes);
constexpr Target kNeonDot =
    extended(kNeon, "aarch64-neon+dotprod", "+neon,+dotprod",
             "AArch64 with SDOT", Target::LikeBytes);
constexpr Target kNeonI8mm =
    extended(kNeonDot, "aarch64-neon+i8mm", "+neon,+dotprod,+i8mm",
             "AArch64 with SDOT and I8MM", Target::MixedBytes);

constexpr Target sveI8mm(StringRef name, StringRef requirement,
                         int fixedBytes) {
  return extended(sve(name, requirement, fixedBytes), name, "+sve,+i8mm",
                  requirement, Target::MixedBytes);
}

constexpr Target kSveI8mm =
    sveI8mm("aarch64-sve+i8mm",
            "I8MM, and SVE with a vector length that is a power of two", 0);

constexpr std::array kTargets = {
    kAvxVnni,
    kAvx512Vnni,
    kNeonDot,
    kNeonI8mm,
    kSveI8mm,
    sveI8mm("aarch64-sve-128+i8mm", "I8MM, and SVE with 128-bit vectors", 16),
    sveI8mm("aarch64-sve-256+i8mm", "I8MM, and SVE with 256-bit vectors", 32),
    sveI8mm("aarch64-sve-512+i8mm", "I8MM, and SVE with 512-bit vectors", 64),
    kAvx2,
    kAvx512,
    avx512OnAvx2(),
    kNeon,
    kSve,
    sve("aarch64-sve-128", "SVE with 128-bit vectors", 16),
    sve("aarch64-sve-256", "SVE with 256-bit vectors", 32),
    sve("aarch64-sve-512", "SVE with 512-bit vectors", 64),
    gpu("sm_80", "+ptx70", "an NVIDIA GPU of compute capability 8.0 or more",
        80, 108),
    gpu("sm_90", "+ptx78", "an NVIDIA GPU of compute capability 9.0 or more",
        90, 132)};

static Expected<Target> hostTarget() {
  StringMap<bool> features = sys::getHostCPUFeatures();
  auto has = [&](std::initializer_list<StringRef> names) {
    return all_of(names, [&](StringRef name) { return features.lookup(name); });
  };
  if (kNeon.isHostArch() && has({"sve"}))
    return has({"i8mm"}) ? kSveI8mm : kSve;
  if (kNeon.isHostArch())
    return has({"dotprod", "i8mm"}) ? kNeonI8mm
           : has({"dotprod"})       ? kNeonDot
                                    : kNeon;
  if (!has({"avx2", "fma", "bmi", "bmi2", "f16c", "lzcnt", "movbe"}))
    return userError("this CPU lacks {0}, which dlc needs to give the same "
                     "bits everywhere; the reference target runs on any CPU",
                     kAvx2.requirement);
  if (has({"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}))
    return has({"avx512vnni"}) ? kAvx512Vnni : kAvx512;
  return has({"avxvnni"}) ? kAvxVnni : kAvx2;
}

/// Others are no caches of one core, or a hypervisor's invention.
static bool areUsualCaches(int64_t l1Bytes, int64_t l2Bytes) {
  return 16 * kKiB <= l1Bytes && l1Bytes <= 256 * kKiB &&
         128 * kKiB <= l2Bytes && l2Bytes <= 4096 * kKiB;
}

static Expected<Target> withCaches(Expected<Target> target, int64_t l1Bytes,
                                   int64_t l2Bytes) {
  if (target && areUsualCaches(l1Bytes, l2Bytes)) {
    target->l1Bytes = int(l1Bytes);
    target->l2Bytes = int(l2Bytes);
  }
  return target;
}

static Expected<Target> withTile(Expected<Target> target, StringRef tile) {
  auto [rows, columns] = tile.split('x');
  if (target &&
      (rows.getAsInteger(10, target->tileRows) ||
       columns.getAsInteger(10, target->tileColumns) || target->tileRows < 1))
    return userError(
        "a GPU's tile is rows and columns, as in {0}@64x32, but not '{1}'",
        target->name, tile);
  return target;
}

Expected<Target> Target::lookup(StringRef name) {
  if (name == "host")
    return withCaches(hostTarget(), sysconf(_SC_LEVEL1_DCACHE_SIZE),
                      sysconf(_SC_LEVEL2_CACHE_SIZE));
  if (auto [plain, caches] = name.split('@'); plain != name) {
    if (plain.starts_with("sm_"))
      return withTile(lookup(plain), caches);
    auto [first, second] = caches.split('/');
    int l1 = 0, l2 = 0;
    if (first.getAsInteger(10, l1) || second.getAsInteger(10, l2) ||
        !areUsualCaches(int64_t{l1} * kKiB, int64_t{l2} * kKiB))
      return userError("in the target '{0}', the @ must be followed by the KiB "
                       "of a core's L1 (16 to 256), a slash, and those of its "
                       "L2 (128 to 4096)",
                       name);
    return withCaches(lookup(plain), int64_t{l1} * kKiB, int64_t{l2} * kKiB);
  }
  for (const Target &target : kTargets)
    if (target.name == name)
      return target;
  return userError("unknown target '{0}'; the targets are host, reference, "
                   "x86-64-v3, x86-64-v4, aarch64-neon, aarch64-sve, "
                   "aarch64-sve-128, -256 or -512, sm_80 and sm_90; x86 may "
                   "add +vnni, NEON +dotprod, and NEON or SVE +i8mm",
                   name);
}

std::string Target::spelling() const {
  if (!isGpu())
    return formatv("{0}@{1}/{2}", name, l1Bytes / kKiB, l2Bytes / kKiB);
  return tileRows == 0
             ? name.str()
             : formatv("{0}@{1}x{2}", name, tileRows, tileColumns).str();
}

Target Target::base() const {
  return isGpu() ? *this
                 : cantFail(withCaches(lookup(name.split('+').first), l1Bytes,
                                       l2Bytes));
}

StringRef Target::triple() const {
  return arch == Arch::X86 ? "x86_64-unknown-linux-gnu"
                           : "aarch64-unknown-linux-gnu";
}

bool Target::isHostArch() const {
  return Triple(sys::getProcessTriple()).getArch() ==
         Triple(triple()).getArch();
}
