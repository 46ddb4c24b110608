#include "dlc/Codegen/Manifest.h"

#include "dlc/Support/Error.h"
#include "llvm/Support/JSON.h"

using namespace llvm;

namespace dlc {

static bool fromJSON(const json::Value &value, Launch &launch,
                     json::Path path) {
  json::ObjectMapper object(value, path);
  return object && object.map("name", launch.name) &&
         object.map("kernel", launch.kernel) &&
         object.map("flops", launch.flops) &&
         object.map("tasks", launch.tasks) && object.map("op", launch.op) &&
         object.map("type", launch.type) && object.map("shape", launch.shape) &&
         object.map("strides", launch.strides) &&
         object.mapOptional("slices", launch.slices) &&
         object.mapOptional("sample_axis", launch.sliceAxis) &&
         object.mapOptional("slice_step", launch.sliceStep);
}

static json::Value toJSON(const Launch &launch) {
  return json::Object{{"name", json::isUTF8(launch.name)
                                   ? launch.name
                                   : json::fixUTF8(launch.name)},
                      {"kernel", launch.kernel},
                      {"flops", launch.flops},
                      {"tasks", launch.tasks},
                      {"op", launch.op},
                      {"type", launch.type},
                      {"shape", launch.shape},
                      {"strides", launch.strides},
                      {"slices", launch.slices},
                      {"sample_axis", launch.sliceAxis},
                      {"slice_step", launch.sliceStep}};
}

namespace {
struct Launches {
  std::vector<Launch> list;
};

bool fromJSON(const json::Value &value, Launches &launches, json::Path path) {
  json::ObjectMapper object(value, path);
  return object && object.map("launches", launches.list);
}
} // namespace

Expected<std::vector<Launch>> readLaunches(StringRef manifest, size_t variant) {
  Expected<json::Value> parsed = json::parse(manifest);
  if (!parsed)
    return parsed.takeError();
  json::Path::Root root("manifest");
  json::ObjectMapper object(*parsed, root);
  std::vector<Launches> variants;
  if (!object || !object.map("variants", variants))
    return root.getError();
  if (variant >= variants.size())
    return userError("the model's manifest lacks variant {0}", variant);
  return std::move(variants[variant].list);
}

std::string writeManifest(ArrayRef<std::vector<Launch>> variants) {
  json::Array list;
  for (const std::vector<Launch> &launches : variants)
    list.push_back(json::Object{{"launches", launches}});
  return formatv("{0}",
                 json::Value(json::Object{{"variants", std::move(list)}}));
}

} // namespace dlc
