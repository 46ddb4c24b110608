#include "dlc/Codegen/Manifest.h"

#include "dlc/Dialect/Dialect.h"
#include "dlc/Support/Error.h"
#include "llvm/Support/JSON.h"

using namespace llvm;

namespace dlc {

/// By `Extent::Node::Kind`.
constexpr std::array<StringLiteral, 7> kFormulaNames = {
    "number", "dim", "+", "*", "floordiv", "min", "max"};

static bool fromJSON(const json::Value &value, Slicing &slicing,
                     json::Path path) {
  json::ObjectMapper object(value, path);
  return object && object.map("axis", slicing.axis) &&
         object.map("step", slicing.step) && object.map("size", slicing.size) &&
         object.map("total", slicing.total);
}

/// The first release had no `slicing`, and at most one loop.
static bool readOneLoop(json::ObjectMapper &object, Launch &launch) {
  Slicing loop;
  if (!object.mapOptional("sample_axis", loop.axis) ||
      !object.mapOptional("slice_step", loop.step) ||
      uint64_t(loop.axis) >= launch.shape.size())
    return false;
  loop.size = launch.shape[loop.axis];
  loop.step = loop.step == 0 ? loop.size : loop.step;
  loop.total = (launch.slices - 1) * loop.step + loop.size;
  launch.slicing = {loop};
  return true;
}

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
         object.mapOptional("exact", launch.isExact) &&
         object.mapOptional("side_by_side", launch.sideBySide) &&
         object.mapOptional("slicing", launch.slicing) &&
         (launch.op < 0 || launch.slices <= 1 || !launch.slicing.empty() ||
          readOneLoop(object, launch));
}

namespace {

struct Launches {
  std::vector<Launch> list;
};

bool fromJSON(const json::Value &value, Launches &launches, json::Path path) {
  json::ObjectMapper object(value, path);
  return object && object.map("launches", launches.list);
}

/// Replaces each `{"formula": i}` in `value` by its number.
void fillIn(json::Value &value, ArrayRef<int64_t> numbers) {
  if (json::Array *list = value.getAsArray())
    for (json::Value &element : *list)
      fillIn(element, numbers);
  json::Object *object = value.getAsObject();
  if (!object)
    return;
  if (std::optional<int64_t> index = object->getInteger("formula")) {
    if (uint64_t(*index) < numbers.size())
      value = numbers[*index];
    return;
  }
  for (auto &member : *object)
    fillIn(member.second, numbers);
}

std::optional<int64_t> evaluate(const json::Value &formula,
                                ArrayRef<int64_t> dims) {
  const json::Array *parts = formula.getAsArray();
  if (!parts || parts->size() < 2)
    return std::nullopt;
  std::optional<int64_t> a = (*parts)[1].getAsInteger(),
                         b = parts->back().getAsInteger();
  if (!a || !b)
    return std::nullopt;
  switch (find(kFormulaNames, parts->front().getAsString().value_or("")) -
          kFormulaNames.begin()) {
  case Extent::Node::Dim:
    return uint64_t(*a) < dims.size() ? std::optional(dims[*a]) : std::nullopt;
  case Extent::Node::Add:
    return (Extent(*a) + *b).fixed();
  case Extent::Node::Multiply:
    return (Extent(*a) * *b).fixed();
  case Extent::Node::FloorDiv:
    return floorDiv(*a, *b).fixed();
  case Extent::Node::Min:
    return std::min(*a, *b);
  case Extent::Node::Max:
    return std::max(*a, *b);
  default:
    return std::nullopt;
  }
}

class ManifestWriter {
public:
  explicit ManifestWriter(ArrayRef<std::string> dimNames)
      : dimNames(dimNames) {}

  json::Value describe(const VariantLaunches &variant) {
    definitions = &variant.definitions;
    indices.clear();
    return json::Object{{"launches", describeAll(variant.launches)}};
  }

  json::Array formulas;

private:
  json::Value describe(const BasicLaunch<Extent> &launch) {
    json::Array slicing;
    for (const BasicSlicing<Extent> &loop : launch.slicing)
      slicing.push_back(json::Object{{"axis", loop.axis},
                                     {"step", describe(loop.step)},
                                     {"size", describe(loop.size)},
                                     {"total", describe(loop.total)}});
    BasicSlicing<Extent> innermost =
        launch.slicing.empty() ? BasicSlicing<Extent>() : launch.slicing.back();
    json::Object object{{"name", json::isUTF8(launch.name)
                                     ? launch.name
                                     : json::fixUTF8(launch.name)},
                        {"kernel", launch.kernel},
                        {"flops", describe(launch.flops)},
                        {"tasks", describe(launch.tasks)},
                        {"op", launch.op},
                        {"type", launch.type},
                        {"shape", describeAll(launch.shape)},
                        {"strides", describeAll(launch.strides)},
                        {"slices", describe(launch.slices)},
                        {"slicing", std::move(slicing)},
                        {"sample_axis", innermost.axis},
                        {"slice_step", describe(innermost.step)}};
    if (!launch.isExact)
      object["exact"] = false;
    if (launch.threads != 0)
      object["threads"] = launch.threads;
    if (launch.coalesced >= 0)
      object["coalesced"] = launch.coalesced;
    if (launch.sideBySide != 0)
      object["side_by_side"] = launch.sideBySide;
    return object;
  }

  template <typename T> json::Value describeAll(const std::vector<T> &list) {
    json::Array described;
    for (const T &each : list)
      described.push_back(describe(each));
    return described;
  }

  json::Value describe(Extent extent) {
    if (extent.isFixed())
      return extent.fixed();
    if (definitions->contains(extent))
      return describe(definitions->at(extent));
    if (!indices.contains(extent)) {
      auto [kind, lhs, rhs] = extent.node();
      json::Array formula{kFormulaNames[kind]};
      if (DimAttr dim = extent.asDim()) {
        formula.push_back(find(dimNames, dim.getName().getValue()) -
                          dimNames.begin());
      } else {
        formula.push_back(describe(lhs));
        formula.push_back(describe(rhs));
      }
      indices[extent] = formulas.size();
      formulas.push_back(std::move(formula));
    }
    return json::Object{{"formula", indices[extent]}};
  }

  ArrayRef<std::string> dimNames;
  const DenseMap<Extent, Extent> *definitions = nullptr;
  DenseMap<Extent, size_t> indices;
};

} // namespace

Expected<std::vector<Launch>> readLaunches(StringRef manifest, size_t variant,
                                           ArrayRef<int64_t> dims) {
  Expected<json::Value> parsed = json::parse(manifest);
  if (!parsed)
    return parsed.takeError();
  json::Object *whole = parsed->getAsObject();
  if (json::Array *formulas = whole ? whole->getArray("formulas") : nullptr) {
    std::vector<int64_t> numbers;
    for (json::Value &formula : *formulas) {
      fillIn(formula, numbers);
      std::optional<int64_t> number = evaluate(formula, dims);
      if (!number)
        return userError("the model's manifest has a faulty formula");
      numbers.push_back(*number);
    }
    fillIn(*parsed, numbers);
  }

  json::Path::Root root("manifest");
  json::ObjectMapper object(*parsed, root);
  std::vector<Launches> variants;
  if (!object || !object.map("variants", variants))
    return root.getError();
  if (variant >= variants.size())
    return userError("the model's manifest lacks variant {0}", variant);
  return std::move(variants[variant].list);
}

std::string writeManifest(ArrayRef<VariantLaunches> variants,
                          ArrayRef<std::string> dimNames) {
  ManifestWriter writer(dimNames);
  json::Array list;
  for (const VariantLaunches &variant : variants)
    list.push_back(writer.describe(variant));
  json::Object manifest{{"variants", std::move(list)}};
  if (!writer.formulas.empty())
    manifest["formulas"] = std::move(writer.formulas);
  return formatv("{0}", json::Value(std::move(manifest)));
}

} // namespace dlc
