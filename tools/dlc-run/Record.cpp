#include "Record.h"

#include "dlc/Support/Error.h"
#include "dlc/Support/Files.h"

using namespace llvm;

namespace dlc {

constexpr StringLiteral kFormat = "dlc-record";
constexpr int64_t kVersion = 1;

static Record::Entry makeEntry(const HostTensor &tensor, int64_t op = -1) {
  return {tensor.name, formatType(tensor), tensor.digest(), op};
}

Expected<Record> Record::make(Job &job, bool observesOps) {
  Record record{job.description().target,
                static_cast<uint64_t>(job.description().threads), job.seed,
                job.step};
  auto addOp = [&](int64_t op, const HostTensor &value) {
    record.ops.push_back(makeEntry(value, op));
  };
  if (Error error = observesOps ? job.runAndObserve(addOp) : job.run())
    return error;
  sort(record.ops, [](auto &a, auto &b) { return a.op < b.op; });
  for (const HostTensor &input : job.inputs)
    record.inputs.push_back(makeEntry(input));
  for (const HostTensor &output : job.outputs)
    record.outputs.push_back(makeEntry(output));
  return record;
}

static json::Value toJSON(const Record::Entry &entry) {
  json::Object object{
      {"name", entry.name}, {"type", entry.type}, {"sha256", entry.digest}};
  if (entry.op >= 0)
    object["op"] = entry.op;
  return object;
}

static bool fromJSON(const json::Value &value, Record::Entry &entry,
                     json::Path path) {
  json::ObjectMapper object(value, path);
  return object && object.map("name", entry.name) &&
         object.map("type", entry.type) && object.map("sha256", entry.digest) &&
         object.mapOptional("op", entry.op);
}

void Record::print(raw_ostream &out) const {
  json::Value file = json::Object{
      {"format", kFormat},  {"version", kVersion}, {"target", target},
      {"threads", threads}, {"seed", seed},        {"step", step},
      {"inputs", inputs},   {"ops", ops},          {"outputs", outputs}};
  out << formatv("{0:2}\n", file);
}

Expected<Record> Record::read(StringRef path) {
  auto file = readText(path);
  if (!file)
    return file.takeError();
  auto parsed = expectedToOptional(json::parse((*file)->getBuffer()));
  const json::Object *top = parsed ? parsed->getAsObject() : nullptr;
  if (!top || top->getString("format") != kFormat)
    return userError("{0} is not a file that --record wrote", path);
  if (top->getInteger("version") != kVersion)
    return userError("{0} has version {1}, but this dlc reads version {2}",
                     path, top->getInteger("version").value_or(0), kVersion);
  Record record;
  json::Path::Root root("record");
  json::ObjectMapper object(*parsed, root);
  if (!object.map("target", record.target) ||
      !object.map("threads", record.threads) ||
      !object.map("seed", record.seed) || !object.map("step", record.step) ||
      !object.map("inputs", record.inputs) || !object.map("ops", record.ops) ||
      !object.map("outputs", record.outputs))
    return userError("{0} is damaged: {1}", path, toString(root.getError()));
  return record;
}

static Error compareTensors(StringRef role, ArrayRef<Record::Entry> first,
                            ArrayRef<Record::Entry> second) {
  if (first.size() != second.size())
    return userError("one has {0} {1}s and the other {2}", first.size(), role,
                     second.size());
  for (auto [a, b] : zip_equal(first, second))
    if (a.type != b.type || a.digest != b.digest)
      return userError("{0} '{1}' differs", role, a.name);
  return Error::success();
}

Expected<size_t> compareRecords(const Record &first, const Record &second) {
  if (Error error = compareTensors("input", first.inputs, second.inputs))
    return error;
  std::map<int64_t, const Record::Entry *> others;
  for (const Record::Entry &entry : second.ops)
    others[entry.op] = &entry;
  size_t shared = 0;
  for (const Record::Entry &entry : first.ops) {
    auto other = others.find(entry.op);
    if (other == others.end())
      continue;
    if (entry.type != other->second->type)
      return userError(
          "they ran different pinned graphs: op {0} is {1} from "
          "node '{2}' in one, and {3} from node '{4}' in the other",
          entry.op, entry.type, entry.name, other->second->type,
          other->second->name);
    if (entry.digest != other->second->digest)
      return userError(
          "the first op that differs is node '{0}' (pinned op {1}, {2}), after "
          "{3} that agree{4}",
          entry.name, entry.op, entry.type, shared,
          first.seed == second.seed && first.step == second.step
              ? ""
              : "; the seed or the step differs too");
    ++shared;
  }
  if (Error error = compareTensors("output", first.outputs, second.outputs))
    return error;
  return shared;
}

} // namespace dlc
