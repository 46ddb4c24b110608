/* The code that every compiled model carries: it checks the call, then walks a
 * table of kernel launches. It is built to bitcode for each architecture with
 * the baseline instruction set, so that it can refuse a CPU without crashing,
 * and EntryModule.cpp supplies the tables. */
#include "dlc/Runtime/format.h"

typedef void (*kernel_function)(void *const *arguments, int64_t task,
                                void *scratch);

/* The spaces after these are the caller's buffers. */
enum { WEIGHTS, SHAPE_CONSTANTS, WORKSPACE, RUN_ARGUMENTS, FIRST_BUFFER };

struct argument {
  uint64_t space;
  uint64_t offset;
  /* Added to the offset with each slice. */
  uint64_t step;
};

struct launch {
  kernel_function kernel;
  int64_t tasks;
  /* The launches up to one that ends a group all run for the first slice, then
   * all for the second, and so on. */
  uint64_t slices;
  uint64_t ends_group;
  uint64_t argument_count;
  const struct argument *arguments;
};

struct program {
  uint64_t launch_count;
  const struct launch *launches;
  /* Of any one launch, and at least 1. */
  uint64_t most_arguments;
  /* Of each of the caller's buffers; 0 if it is empty. */
  const uint64_t *alignments;
};

struct requirements {
  uint64_t x86_level;
  uint64_t uses_sve;
  /* 0 for any power of two. */
  uint64_t sve_bytes;
};

extern const dlc_model_info entry_info;
extern const struct requirements entry_requirements;
extern const char entry_shape_constants[];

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
    return has_all(a, YMM_STATE);
  return has_all(a, ZMM_STATE) &&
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
  enum { AT_HWCAP = 16, HWCAP_SVE = 1 << 22 };
  if (!entry_requirements.uses_sve)
    return 1;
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

struct call {
  kernel_function kernel;
  char *scratch;
  uint64_t thread_bytes;
  void **arguments;
};

static void run_task(void *closure, int64_t task, int worker) {
  const struct call *call = closure;
  float_state saved = enter_pinned_arithmetic();
  call->kernel(call->arguments, task,
               call->scratch + (uint64_t)worker * call->thread_bytes);
  restore_float_state(saved);
}

/* A caller built against an older header has a shorter struct. */
static dlc_status read_options(const dlc_run_options *given,
                               dlc_run_options *options) {
  if (!given)
    return DLC_OK;
  if (given->size < sizeof given->size || given->size % sizeof(uint64_t) != 0)
    return DLC_BAD_ARGUMENT;
  __builtin_memcpy(options, given,
                   given->size < sizeof *options ? given->size
                                                 : sizeof *options);
  const dlc_thread_pool *pool = options->pool;
  return pool && (pool->threads < 1 || !pool->parallel_for) ? DLC_BAD_ARGUMENT
                                                            : DLC_OK;
}

static int are_usable(void *const *buffers, const uint64_t *alignments) {
  for (uint64_t i = 0; i < entry_info.input_count + entry_info.output_count;
       ++i)
    if (alignments[i] != 0 &&
        (!buffers[i] || ((uintptr_t)buffers[i] & (alignments[i] - 1)) != 0))
      return 0;
  return 1;
}

dlc_status entry_run(const dlc_variant_info *variant,
                     const dlc_run_options *given, const void *weights,
                     void *workspace, void *const *buffers) {
  const struct program *program = variant->program;
  dlc_run_options options = {0};
  if (!entry_supported())
    return DLC_UNSUPPORTED_CPU;
  if (!workspace || (uintptr_t)workspace % DLC_WORKSPACE_ALIGNMENT != 0)
    return DLC_BAD_WORKSPACE;
  if (read_options(given, &options) != DLC_OK ||
      !are_usable(buffers, program->alignments))
    return DLC_BAD_ARGUMENT;
  if (!weights && entry_info.weights_header.bytes != 0)
    return DLC_NO_WEIGHTS;

  uint64_t run_arguments[] = {options.seed, options.step, options.first_sample};
  void *spaces[] = {(void *)weights, (void *)entry_shape_constants, workspace,
                    run_arguments};
  void *arguments[program->most_arguments];
  struct call call;
  call.arguments = arguments;
  call.scratch = (char *)workspace + variant->shared_bytes;
  call.thread_bytes = variant->thread_bytes;
  for (uint64_t i = 0, group = 0, slice = 0; i < program->launch_count;) {
    const struct launch *launch = &program->launches[i];
    call.kernel = launch->kernel;
    for (uint64_t j = 0; j < launch->argument_count; ++j) {
      struct argument argument = launch->arguments[j];
      char *base = argument.space < FIRST_BUFFER
                       ? spaces[argument.space]
                       : buffers[argument.space - FIRST_BUFFER];
      call.arguments[j] = base + argument.offset + slice * argument.step;
    }
    if (options.pool && launch->tasks > 1)
      options.pool->parallel_for(options.pool->self, launch->tasks, run_task,
                                 &call);
    else
      for (int64_t task = 0; task < launch->tasks; ++task)
        run_task(&call, task, 0);
    if (options.observer &&
        options.observer(options.observer_self, (int64_t)i,
                         call.arguments[launch->argument_count - 1]))
      return DLC_CANCELLED;
    if (!launch->ends_group) {
      ++i;
    } else if (++slice < launch->slices) {
      i = group;
    } else {
      group = ++i;
      slice = 0;
    }
  }
  return DLC_OK;
}

static const void *_Atomic mapped_weights;

/* Behind PREFIX_run and PREFIX_run_shaped. Null `dims` are the first ones. */
dlc_status entry_call(const int64_t *dims, const dlc_run_options *options,
                      void *workspace, void *const *buffers) {
  const void *weights =
      entry_info.weights ? entry_info.weights : mapped_weights;
  for (uint64_t i = 0; i < entry_info.variant_count; ++i) {
    const dlc_variant_info *variant = &entry_info.variants[i];
    int matches = 1;
    for (uint64_t j = 0; dims && j < entry_info.dim_count; ++j)
      matches &= dims[j] == variant->dims[j];
    if (matches)
      return entry_run(variant, options, weights, workspace, buffers);
  }
  return DLC_UNSUPPORTED_SHAPE;
}

size_t entry_workspace_bytes(int threads) {
  /* Never 0, for which an allocator may return null. */
  uint64_t most = DLC_WORKSPACE_ALIGNMENT;
  for (uint64_t i = 0; i < entry_info.variant_count; ++i) {
    const dlc_variant_info *variant = &entry_info.variants[i];
    uint64_t bytes =
        variant->shared_bytes +
        (uint64_t)(threads > 1 ? threads : 1) * variant->thread_bytes;
    most = bytes > most ? bytes : most;
  }
  return most;
}

/* From libc. Only a model with a weights file keeps the code that needs them.
 */
int open(const char *path, int flags, ...);
int close(int file);
int64_t lseek(int file, int64_t offset, int whence);
void *mmap(void *address, size_t bytes, int protection, int flags, int file,
           int64_t offset);
int munmap(void *address, size_t bytes);

dlc_status entry_map_weights(const char *path) {
  enum { O_CLOEXEC = 02000000, SEEK_END = 2, PROT_READ = 1, MAP_SHARED = 1 };
  const dlc_weights_header *header = &entry_info.weights_header;
  size_t bytes = DLC_WEIGHTS_OFFSET + header->bytes;
  int file = path ? open(path, O_CLOEXEC) : -1;
  if (file < 0)
    return DLC_BAD_FILE;
  if (lseek(file, 0, SEEK_END) != (int64_t)bytes) {
    close(file);
    return DLC_BAD_FILE;
  }
  char *start = mmap(0, bytes, PROT_READ, MAP_SHARED, file, 0);
  close(file);
  if ((intptr_t)start == -1)
    return DLC_OUT_OF_MEMORY;
  int is_ours = __builtin_memcmp(start, header, sizeof *header) == 0;
  const void *none = 0;
  /* Runs may be using an earlier mapping, so that one stays. */
  if (!is_ours || !__c11_atomic_compare_exchange_strong(
                      &mapped_weights, &none, start + DLC_WEIGHTS_OFFSET,
                      __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
    munmap(start, bytes);
  return is_ours ? DLC_OK : DLC_BAD_FILE;
}
