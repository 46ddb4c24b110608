#include "dlc/Driver/Manifest.h"

#include "dlc/Support/Error.h"
#include "llvm/Support/JSON.h"

using namespace llvm;

namespace dlc {

static bool fromJSON(const json::Value &value, Launch &launch,
                     json::Path path) {
  json::ObjectMapper object(value, path);
  return object && object.map("name", launch.result.name) &&
         object.map("kernel", launch.kernel) &&
         object.map("flops", launch.flops) &&
         object.map("tasks", launch.tasks) && object.map("op", launch.op) &&
         object.map("type", launch.result.type) &&
         object.map("shape", launch.result.shape) &&
         object.map("strides", launch.strides) &&
         object.mapOptional("slices", launch.slices) &&
         object.mapOptional("sample_axis", launch.sampleAxis);
}

static json::Value toJSON(const Launch &launch) {
  return json::Object{{"name", json::fixUTF8(launch.result.name)},
                      {"kernel", launch.kernel},
                      {"flops", launch.flops},
                      {"tasks", launch.tasks},
                      {"op", launch.op},
                      {"type", launch.result.type},
                      {"shape", launch.result.shape},
                      {"strides", launch.strides}};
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

std::string writeManifest(ArrayRef<Launch> launches) {
  json::Object variant{{"launches", json::Array(launches)}};
  return formatv("{0}", json::Value(json::Object{
                            {"variants", json::Array{std::move(variant)}}}));
}

} // namespace dlc
