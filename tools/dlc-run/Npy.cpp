#include "Npy.h"

#include "dlc/Dialect/Dialect.h"
#include "dlc/Support/Error.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/Regex.h"

#include <zip.h>

using namespace llvm;

namespace dlc {
namespace {

constexpr StringLiteral kMagic = "\x93NUMPY";
constexpr size_t kMaxHeaderBytes = 1 << 16;

/// Fills the buffer from the file, or returns false.
using Reader = function_ref<bool(char *, size_t)>;

struct Header {
  TensorDescription tensor;
  bool isBigEndian = false, isFortranOrder = false;
};

/// The part of a Python dict's value that `pattern` captures.
std::optional<StringRef> field(StringRef dict, StringRef key,
                               StringRef pattern) {
  SmallVector<StringRef, 2> match;
  if (!Regex(("['\"]" + key + "['\"] *: *" + pattern).str())
           .match(dict, &match))
    return std::nullopt;
  return match[1];
}

std::string typeCode(const runtime::ElementType &type) {
  return type.kind + utostr(type.bytes);
}

Expected<Header> parseHeader(StringRef dict) {
  auto type = field(dict, "descr", "['\"]([^'\"]+)");
  auto order = field(dict, "fortran_order", "(True|False)");
  auto shape = field(dict, "shape", "\\(([0-9, ]*)\\)");
  if (!type || !order || !shape)
    return userError("it is not an array of numbers");
  Header header{{}, type->starts_with(">"), order == "True"};
  for (const runtime::ElementType &known : runtime::kElementTypes)
    if (type->ltrim("<>|=") == typeCode(known))
      header.tensor.type = known.code;
  if (!header.tensor.type)
    return userError("its element type '{0}' is not supported", *type);
  SmallVector<StringRef> extents;
  SplitString(*shape, extents, ", ");
  bool overflows = false;
  for (StringRef extent : extents)
    overflows |= extent.getAsInteger(10, header.tensor.shape.emplace_back());
  if (overflows || !isWithinLimits(Shape(ArrayRef(header.tensor.shape))))
    return userError("its shape ({0}) has more than 16 axes or 2^40 elements",
                     *shape);
  return header;
}

Expected<HostTensor> parseNpy(Reader read, uint64_t fileBytes, StringRef name) {
  char start[12] = {};
  if (!read(start, 10) || !StringRef(start, 10).starts_with(kMagic) ||
      (start[6] > 1 && !read(start + 10, 2)))
    return userError("it is not in NumPy's format");
  size_t headerBytes = support::endian::read32le(start + 8);
  std::string dict(std::min(headerBytes, kMaxHeaderBytes), ' ');
  if (headerBytes > dict.size() || !read(dict.data(), dict.size()))
    return userError("its header is damaged");
  Expected<Header> header = parseHeader(dict);
  if (!header)
    return header.takeError();
  header->tensor.name = name;
  if (header->tensor.bytes() > fileBytes)
    return userError("it is cut short");
  HostTensor tensor(header->tensor);
  if (!read(tensor.data(), tensor.bytes()))
    return userError("it is cut short or damaged");

  MutableArrayRef<char> bytes(tensor.data(), tensor.bytes());
  if (header->isBigEndian)
    for (size_t i = 0, width = tensor.elementBytes(); i < bytes.size();
         i += width)
      std::reverse(&bytes[i], &bytes[i] + width);
  if (tensor.type == DLC_BOOL)
    for (char &byte : bytes)
      byte = byte != 0;
  if (!header->isFortranOrder)
    return tensor;
  auto strides = mlir::computeSuffixProduct(to_vector(reverse(tensor.shape)));
  HostTensor transposed(header->tensor);
  transposed.fillBox(SmallVector<int64_t>(strides.size()), tensor.shape,
                     tensor.data(), to_vector(reverse(strides)));
  return transposed;
}

void printNpy(raw_ostream &out, const HostTensor &tensor) {
  std::string dict =
      formatv("{{'descr': '<{0}', 'fortran_order': False, 'shape': (",
              typeCode(runtime::elementType(tensor.type)));
  for (int64_t extent : tensor.shape)
    dict += itostr(extent) + ",";
  dict += ")}";
  // The elements begin at a multiple of 64 bytes.
  dict.resize(alignTo(dict.size() + 11, 64) - 11, ' ');
  dict += '\n';
  char versionAndLength[4] = {1, 0};
  support::endian::write16le(versionAndLength + 2, dict.size());
  out << kMagic << StringRef(versionAndLength, 4) << dict
      << StringRef(tensor.data(), tensor.bytes());
}

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

Expected<Archive> openArchive(StringRef path) {
  int code = 0;
  if (zip_t *archive = zip_open(path.str().c_str(), ZIP_RDONLY, &code))
    return Archive(archive, zip_discard);
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  std::string reason = zip_error_strerror(&error);
  zip_error_fini(&error);
  return cannotRead(path, reason);
}

} // namespace

Expected<HostTensor> readNpy(StringRef path, StringRef name) {
  // Not mapped: the file's pages would count as a second copy in memory.
  std::unique_ptr<FILE, int (*)(FILE *)> file(fopen(path.str().c_str(), "rbe"),
                                              fclose);
  if (!file)
    return cannotRead(path, strerror(errno));
  uint64_t size = UINT64_MAX;
  if (fseek(file.get(), 0, SEEK_END) == 0) {
    size = ftell(file.get());
    rewind(file.get());
  }
  auto read = [&](char *out, size_t bytes) {
    return fread(out, 1, bytes, file.get()) == bytes;
  };
  Expected<HostTensor> tensor = parseNpy(read, size, name);
  if (!tensor)
    return cannotRead(path, toString(tensor.takeError()));
  return tensor;
}

Expected<std::vector<HostTensor>> readNpz(StringRef path) {
  Expected<Archive> archive = openArchive(path);
  if (!archive)
    return archive.takeError();
  std::vector<HostTensor> tensors;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive->get(), 0); ++i) {
    zip_stat_t entry;
    std::unique_ptr<zip_file_t, decltype(&zip_fclose)> member(
        zip_fopen_index(archive->get(), i, 0), zip_fclose);
    if (!member || zip_stat_index(archive->get(), i, 0, &entry))
      return cannotRead(path, zip_strerror(archive->get()));
    StringRef name = entry.name;
    name.consume_back(".npy");
    auto read = [&](char *out, size_t bytes) {
      return zip_fread(member.get(), out, bytes) ==
             static_cast<zip_int64_t>(bytes);
    };
    Expected<HostTensor> tensor = parseNpy(read, entry.size, name);
    // The checksum is compared on reading past the end.
    char extra = 0;
    if (tensor && zip_fread(member.get(), &extra, 1) < 0)
      tensor = userError("it is damaged");
    if (!tensor)
      return userError("cannot read '{0}' in {1}: {2}", name, path,
                       toString(tensor.takeError()));
    tensors.push_back(std::move(*tensor));
  }
  return tensors;
}

Error writeNpy(OutputSet &outputs, StringRef path, const HostTensor &tensor) {
  return outputs.write(path, [&](raw_ostream &out) { printNpy(out, tensor); });
}

Error writeNpz(OutputSet &outputs, StringRef path,
               ArrayRef<HostTensor> tensors) {
  // The archive is made in memory, so that `outputs` can put it in place.
  std::unique_ptr<zip_source_t, decltype(&zip_source_free)> memory(
      zip_source_buffer_create(nullptr, 0, 0, nullptr), zip_source_free);
  Archive archive(zip_open_from_source(memory.get(), ZIP_TRUNCATE, nullptr),
                  zip_discard);
  zip_source_keep(memory.get());
  auto failure = [&] {
    return userError("cannot write {0}: {1}", path,
                     zip_strerror(archive.get()));
  };
  std::vector<std::string> members(tensors.size());
  StringSet<> names;
  for (auto [tensor, member] : zip_equal(tensors, members)) {
    // A graph may list one tensor twice among its outputs.
    if (!names.insert(tensor.name).second)
      continue;
    raw_string_ostream out(member);
    printNpy(out, tensor);
    zip_int64_t index = zip_file_add(
        archive.get(), (tensor.name + ".npy").c_str(),
        zip_source_buffer(archive.get(), member.data(), member.size(), 0),
        ZIP_FL_ENC_UTF_8);
    // With a fixed date, 1980-01-01, equal results make equal files.
    if (index < 0 ||
        zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) ||
        zip_file_set_dostime(archive.get(), index, 0, 1 << 5 | 1, 0))
      return failure();
  }
  if (zip_close(archive.get()))
    return failure();
  std::ignore = archive.release();
  zip_source_open(memory.get());
  return outputs.write(path, [&](raw_ostream &out) {
    char chunk[1 << 16];
    for (zip_int64_t bytes;
         (bytes = zip_source_read(memory.get(), chunk, sizeof chunk)) > 0;)
      out.write(chunk, bytes);
  });
}

} // namespace dlc
