/* The part of entry.c that knows the architecture: whether the CPU has the
 * model's instructions, and its floating-point mode. */
#ifndef DLC_CODEGEN_EMIT_ENTRY_CPU_H
#define DLC_CODEGEN_EMIT_ENTRY_CPU_H

#include <stdint.h>

struct requirements {
  uint64_t x86_level;
  uint64_t uses_sve;
  /* 0 for any power of two. */
  uint64_t sve_bytes;
  /* Whether it needs dot products of bytes with one sign, and with both. */
  uint64_t like_bytes, mixed_bytes;
};

extern const struct requirements entry_requirements;

#ifdef __x86_64__
#include <cpuid.h>

static int has_all(unsigned word, unsigned bits) {
  return (word & bits) == bits;
}

static int query_cpu(void) {
  unsigned a, b, c, d;
  if (!__get_cpuid(1, &a, &b, &c, &d) ||
      !has_all(c, bit_AVX | bit_FMA | bit_F16C | bit_MOVBE | bit_OSXSAVE) ||
      !__get_cpuid(0x80000001, &a, &b, &c, &d) || !has_all(c, bit_LZCNT) ||
      !__get_cpuid_count(7, 0, &a, &b, &c, &d) ||
      !has_all(b, bit_AVX2 | bit_BMI | bit_BMI2))
    return 0;
  /* The operating system must also save the registers. */
  enum { YMM_STATE = 0x06, ZMM_STATE = 0xe6 };
  __asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
  if (entry_requirements.x86_level == 3)
    return has_all(a, YMM_STATE) && (!entry_requirements.mixed_bytes ||
                                     (__get_cpuid_count(7, 1, &a, &b, &c, &d) &&
                                      has_all(a, bit_AVXVNNI)));
  return has_all(a, ZMM_STATE) &&
         (!entry_requirements.mixed_bytes || has_all(c, bit_AVX512VNNI)) &&
         has_all(b, bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ |
                        bit_AVX512VL);
}

/* Asked once: in a virtual machine, cpuid takes longer than a small model. */
int entry_supported(void) {
  static _Atomic int answer = -1;
  if (answer < 0)
    answer = query_cpu();
  return answer;
}

typedef uint32_t float_state;

/* Round to nearest, keep subnormals, trap nothing. */
static float_state enter_pinned_arithmetic(void) {
  enum { FLAGS = 0x3f, DEFAULT_MODE = 0x1f80 };
  float_state saved = __builtin_ia32_stmxcsr();
  if ((saved & ~FLAGS) != DEFAULT_MODE)
    __builtin_ia32_ldmxcsr(DEFAULT_MODE);
  return saved;
}

static void restore_float_state(float_state saved) {
  __builtin_ia32_ldmxcsr(saved);
}

#else
unsigned long getauxval(unsigned long type);

/* Asked each time: a thread can change its vector length. */
int entry_supported(void) {
  enum { AT_HWCAP = 16, HWCAP_ASIMDDP = 1 << 20, HWCAP_SVE = 1 << 22 };
  enum { AT_HWCAP2 = 26, HWCAP2_SVEI8MM = 1 << 9, HWCAP2_I8MM = 1 << 13 };
  if (entry_requirements.mixed_bytes &&
      !(getauxval(AT_HWCAP2) &
        (entry_requirements.uses_sve ? HWCAP2_SVEI8MM : HWCAP2_I8MM)))
    return 0;
  if (!entry_requirements.uses_sve)
    return !entry_requirements.like_bytes ||
           (getauxval(AT_HWCAP) & HWCAP_ASIMDDP);
  if (!(getauxval(AT_HWCAP) & HWCAP_SVE))
    return 0;
  uint64_t bytes;
  __asm__ volatile(".arch_extension sve\n\trdvl %0, #1" : "=r"(bytes));
  return entry_requirements.sve_bytes ? bytes == entry_requirements.sve_bytes
                                      : (bytes & (bytes - 1)) == 0;
}

typedef struct {
  uint64_t control, status;
} float_state;

/* Round to nearest, keep subnormals, trap nothing. */
static float_state enter_pinned_arithmetic(void) {
  float_state saved = {__builtin_arm_rsr64("fpcr"),
                       __builtin_arm_rsr64("fpsr")};
  if (saved.control != 0)
    __builtin_arm_wsr64("fpcr", 0);
  return saved;
}

static void restore_float_state(float_state saved) {
  if (saved.control != 0)
    __builtin_arm_wsr64("fpcr", saved.control);
  __builtin_arm_wsr64("fpsr", saved.status);
}
#endif

#endif /* DLC_CODEGEN_EMIT_ENTRY_CPU_H */
