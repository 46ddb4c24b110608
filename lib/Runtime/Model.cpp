// Loads a compiled shared object and its weights.
#include "Model.h"

#include "Context.h"
#include "dlc/Runtime/LfsPointer.h"

#include <cerrno>
#include <cinttypes>
#include <climits>
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utility>

using namespace dlc::runtime;

namespace {

#ifdef __x86_64__
constexpr int kHostMachine = EM_X86_64;
#else
constexpr int kHostMachine = EM_AARCH64;
#endif

bool isKnownVersion(uint64_t version) {
  return version >= DLC_FORMAT_VERSION && version <= DLC_IN_PLACE_GPU_VERSION;
}

std::atomic<uint64_t> modelsMade = 0;

struct File {
  explicit File(const char *path) : path(path) {}
  File(const File &) = delete;
  ~File() {
    if (descriptor >= 0)
      close(descriptor);
  }

  dlc_status open(Message &error) {
    // Without O_NONBLOCK, opening a named pipe would wait for a writer.
    descriptor = ::open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0 || fstat(descriptor, &status))
      return error.fail(DLC_BAD_FILE, "cannot read %s: %s", path,
                        strerror(errno));
    if (isLfsPointer(descriptor))
      return error.fail(DLC_BAD_FILE, "cannot read %s: %s", path, kLfsReason);
    return DLC_OK;
  }
  bool holds(uint64_t offset, uint64_t bytes) const {
    uint64_t size = status.st_size;
    return offset <= size && bytes <= size - offset;
  }
  bool wasReplaced() const {
    struct stat now;
    return stat(path, &now) == 0 &&
           (now.st_dev != status.st_dev || now.st_ino != status.st_ino);
  }
  template <typename T> bool read(uint64_t offset, T &value) const {
    return pread(descriptor, &value, sizeof value, offset) == sizeof value;
  }

  const char *path;
  int descriptor = -1;
  struct stat status{};
};

/// dlopen would die of SIGBUS on a file that is cut short, and would run the
/// constructors of a library that is no model.
dlc_status findEntry(const File &file, uint64_t &entry, Message &error) {
  auto refuse = [&](const char *reason) {
    return error.fail(DLC_BAD_FILE, "%s %s", file.path, reason);
  };
  Elf64_Ehdr header;
  if (!file.read(0, header) || memcmp(header.e_ident, ELFMAG, SELFMAG) ||
      header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_type != ET_DYN)
    return refuse("is not a compiled dlc model");
  if (!file.holds(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr)))
    return refuse("is cut short");
  struct {
    uint64_t magic, version;
  } start{};
  entry = header.e_entry;
  for (unsigned i = 0; i < header.e_phnum; ++i) {
    Elf64_Phdr segment;
    if (!file.read(header.e_phoff + i * sizeof segment, segment) ||
        !file.holds(segment.p_offset, segment.p_filesz))
      return refuse("is cut short");
    uint64_t within = entry - segment.p_vaddr;
    if (segment.p_type == PT_LOAD && within < segment.p_filesz &&
        segment.p_filesz - within >= sizeof(dlc_model_info))
      file.read(segment.p_offset + within, start);
  }
  if (start.magic != DLC_MODEL_MAGIC)
    return refuse("is not a compiled dlc model");
  if (!isKnownVersion(start.version))
    return error.fail(DLC_BAD_FILE,
                      "%s has format version %" PRIu64
                      ", but this runtime reads versions up to %d",
                      file.path, start.version, DLC_IN_PLACE_GPU_VERSION);
  if (header.e_machine != kHostMachine)
    return error.fail(DLC_UNSUPPORTED_CPU, "%s was compiled for %s", file.path,
                      header.e_machine == EM_AARCH64 ? "AArch64" : "x86-64");
  return DLC_OK;
}

/// dlopen answers a name that it has seen with the library it loaded then, so
/// the name spells out the file's identity, one bit in each "/." or "/".
void *openLibraryAt(const File &file, const char *path) {
  char name[PATH_MAX + 256], *end = name;
  for (uint64_t word : {file.status.st_dev, file.status.st_ino})
    for (int bit = 0; bit < 64; ++bit)
      end = stpcpy(end, word >> bit & 1 ? "/." : "/");
  strcpy(end, path);
  return dlopen(name, RTLD_NOW | RTLD_LOCAL);
}

/// Debuggers open the name again later, so a descriptor stands in for the path
/// only where dlopen would expand a '$' in it, or the file has been removed.
void *openLibrary(const File &file) {
  char path[PATH_MAX];
  if (realpath(file.path, path) && !strchr(path, '$'))
    if (void *library = openLibraryAt(file, path);
        library || access(path, F_OK) == 0)
      return library;
  snprintf(path, sizeof path, "/proc/self/fd/%d", file.descriptor);
  return openLibraryAt(file, path);
}

dlc_status mapWeights(dlc_model &model, const char *modelPath, const char *path,
                      Message &error) {
  char beside[PATH_MAX + 16];
  if (!path) {
    const char *dot = strrchr(modelPath, '.');
    size_t stem =
        dot && !strchr(dot, '/') ? dot - modelPath : strlen(modelPath);
    snprintf(beside, sizeof beside, "%.*s.weights", static_cast<int>(stem),
             modelPath);
    path = beside;
  }
  File file(path);
  if (dlc_status status = file.open(error))
    return status;
  dlc_weights_header header;
  if (!file.read(0, header) ||
      memcmp(&header, &model.info->weights_header, sizeof header))
    return error.fail(DLC_BAD_FILE, "%s does not hold the weights of %s", path,
                      modelPath);
  if (!file.holds(DLC_WEIGHTS_OFFSET, header.bytes))
    return error.fail(DLC_BAD_FILE, "%s is cut short", path);
  model.weightsFile = WeightsFile::share(file.descriptor, file.status,
                                         DLC_WEIGHTS_OFFSET + header.bytes);
  if (!model.weightsFile)
    return error.fail(DLC_SYSTEM_ERROR, "cannot map %s: %s", path,
                      strerror(errno));
  model.weights = model.weightsFile->data() + DLC_WEIGHTS_OFFSET;
  return DLC_OK;
}

dlc_status finishLoading(dlc_model &model, const char *path,
                         const char *weightsPath, Message &error) {
  if (!model.info->device_code && !model.info->supported())
    return error.fail(DLC_UNSUPPORTED_CPU,
                      "this CPU cannot run code for %s, which needs %s",
                      model.info->target, model.info->requirement);
  model.weights = model.info->weights;
  return model.weights ? DLC_OK : mapWeights(model, path, weightsPath, error);
}

dlc_status load(dlc_model &model, const char *path, const char *weightsPath,
                Message &error) {
  File file(path);
  uint64_t entry = 0;
  if (dlc_status status = file.open(error))
    return status;
  if (dlc_status status = findEntry(file, entry, error))
    return status;
  link_map *map = nullptr;
  model.library = openLibrary(file);
  // What was opened must be what was checked.
  if (model.library && file.wasReplaced()) {
    dlclose(std::exchange(model.library, nullptr));
    return load(model, path, weightsPath, error);
  }
  if (!model.library || dlinfo(model.library, RTLD_DI_LINKMAP, &map)) {
    const char *reason = dlerror(), *afterName = strstr(reason, ": ");
    return error.fail(DLC_BAD_FILE, "cannot load %s: %s", path,
                      afterName ? afterName + 2 : reason);
  }
  model.info = reinterpret_cast<const dlc_model_info *>(map->l_addr + entry);
  return finishLoading(model, path, weightsPath, error);
}

template <typename Fill>
dlc_status createModel(dlc_context *context, const void *source,
                       dlc_model **model, Fill fill) {
  if (!context)
    return DLC_BAD_ARGUMENT;
  if (!source || !model)
    return context->error.fail(DLC_BAD_ARGUMENT, "an argument is null");
  auto *created = create<dlc_model>();
  if (!created)
    return context->error.fail(DLC_OUT_OF_MEMORY, "not enough memory");
  if (dlc_status status = fill(*created, context->error)) {
    destroy(created);
    return status;
  }
  *model = created;
  return DLC_OK;
}

} // namespace

dlc_model::dlc_model() : serial(++modelsMade) {}

dlc_model::~dlc_model() {
  destroy(residents);
  WeightsFile::release(weightsFile);
  if (library)
    dlclose(library);
}

dlc_status dlc_model_load(dlc_context *context, const char *path,
                          const char *weightsPath, dlc_model **model) {
  return createModel(context, path, model,
                     [&](dlc_model &created, Message &error) {
                       return load(created, path, weightsPath, error);
                     });
}

dlc_status dlc_model_adopt(dlc_context *context, const dlc_model_info *info,
                           const char *weightsPath, dlc_model **model) {
  return createModel(
      context, info, model, [&](dlc_model &created, Message &error) {
        if (info->magic != DLC_MODEL_MAGIC || !isKnownVersion(info->version))
          return error.fail(DLC_BAD_ARGUMENT,
                            "this is no dlc model of a format version up to %d",
                            DLC_IN_PLACE_GPU_VERSION);
        if (!info->weights && !weightsPath)
          return error.fail(DLC_NO_WEIGHTS,
                            "the model needs the path of its weights file");
        created.info = info;
        return finishLoading(created, "this model", weightsPath, error);
      });
}

void dlc_model_destroy(dlc_model *model) {
  if (model && --model->references == 0)
    destroy(model);
}

const dlc_model_info *dlc_model_describe(const dlc_model *model) {
  return model ? model->info : nullptr;
}
