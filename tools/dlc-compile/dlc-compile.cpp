// Compiles a model to a file.
#include "Progress.h"
#include "Tool.h"
#include "dlc/Driver/ModelFiles.h"
#include "dlc/Import/Onnx.h"
#include "dlc/Runtime/Machine.h"
#include "dlc/Runtime/runtime.h"
#include "dlc/Support/Error.h"
#include "dlc/Transforms/State.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/Path.h"

using namespace dlc;
using namespace llvm;

namespace {

constexpr size_t kMaxVariants = 256;

struct Options : ModelFlags {
  std::string output, emit, prefix, report;
  bool separateWeights = false, clearsCache = false, servesPackage = false;
  bool listsOps = false, keepsPrivate = false, stopsAtBounds = false,
       stopsAtSignature = false;

  bool isLinkable() const { return emit == "so" || emit == "obj"; }
  /// Nothing can lie beside a pipe or a device.
  bool hasFilesBeside() const {
    return isLinkable() && !output.empty() && !isStream(output);
  }
};

bool isIdentifierChar(char c) { return isAlnum(c) || c == '_'; }

std::string prefixFor(StringRef output) {
  std::string stem = output == "-" ? "" : sys::path::stem(output).str();
  std::replace_if(stem.begin(), stem.end(), std::not_fn(isIdentifierChar), '_');
  if (stem.empty())
    return "model";
  // The runtime's own names begin with dlc_.
  bool isTaken = StringRef(stem + "_").starts_with_insensitive("dlc_");
  return isAlpha(stem[0]) && !isTaken ? stem : "model_" + stem;
}

void addFlags(Flags &flags, Options &options) {
  flags.add("-o FILE", "the output; - is standard output", options.output);
  flags.add(
      "--emit=KIND",
      "so or obj, each with a C header beside it;\n"
      "mlir, pinned, llvm, asm or ptx. By default obj\n"
      "for FILE.o, llvm for .ll, asm for .s, ptx for\n"
      ".ptx, mlir for .mlir, and so for the rest",
      [&](StringRef kind) -> Error {
        options.emit = kind;
        if (!is_contained({"so", "obj", "mlir", "pinned", "llvm", "asm", "ptx"},
                          options.emit))
          return userError("expected so, obj, mlir, pinned, llvm, asm or ptx");
        return Error::success();
      });
  flags.add("--name=PREFIX", "begins every C name; by default FILE's stem",
            [&](StringRef name) -> Error {
              options.prefix = name;
              if (prefixFor(name) != name)
                return userError("expected a C identifier that begins with a "
                                 "letter, and not with dlc_");
              return Error::success();
            });
  options.addTo(flags);
  flags.add(
      "--separate-weights",
      "put the weights in a .weights file, as\nhappens anyway above 1 GiB",
      options.separateWeights);
  flags.add("--memory-report[=json]", "print the bytes that a run needs",
            [&](StringRef format) -> Error {
              options.report = format.empty() ? "table" : format;
              if (options.report != "table" && options.report != "json")
                return userError("expected json or table");
              return Error::success();
            });
  flags.add("--clear-cache", "empty the cache of dlc-run and Python",
            options.clearsCache);
  flags.add("--list-onnx-ops", "print the supported ONNX ops",
            options.listsOps);
  flags.add("--for-package", "", options.servesPackage);
  flags.add("--private-files", "", options.keepsPrivate);
  flags.add("--unless-bounded", "", options.stopsAtBounds);
  flags.add("--signature-only", "", options.stopsAtSignature);
  flags.add("--step=SETTINGS", "", options.graph.step.settings);
  flags.add("--step-part=PART", "", options.graph.step.part);
  flags.add("--step-piece=N", "", options.graph.step.piece, 1, INT32_MAX);
  flags.add("--step-phase=N", "", options.graph.step.phase, 0, INT32_MAX);
}

Error clearCache() {
  Expected<Cache> cache = Cache::open(kCompilerBuild);
  if (!cache)
    return cache.takeError();
  Expected<uint64_t> freed = cache->clear();
  if (!freed)
    return freed.takeError();
  outs() << formatv("removed {0} bytes from {1}\n", *freed, cache->directory());
  return Error::success();
}

/// The model's signature and, if its shapes are bound, its place in the cache.
Expected<json::Object> compileForPackage(StringRef path, Options &options) {
  if (Error error = options.bindSingleDims("a run"))
    return error;
  Expected<CachedSource> source = openSource(path);
  if (!source)
    return source.takeError();
  json::Object answer{{"signature", source->signature()},
                      {"digest", source->digest()}};
  if (options.stopsAtSignature || !source->isBoundBy(options.graph)) {
    if (options.target != kReferenceTarget)
      if (Error error = Target::lookup(options.target).takeError())
        return error;
    return answer;
  }
  auto artifact =
      compileSource(*source, options.graph, options.target,
                    options.keepsPrivate ? Storage::Private : Storage::Shared,
                    options.stopsAtBounds);
  if (!artifact)
    return artifact.takeError();
  // A path need not be UTF-8, which JSON must be.
  std::vector<std::string> paths = {artifact->temporaryDirectory,
                                    artifact->location.model,
                                    artifact->location.weights};
  append_range(paths, artifact->location.server);
  answer["paths"] = toHex(join(paths, StringRef("\0", 1)));
  return answer;
}

/// Errors go into the answer too, which leaves standard error to the progress.
Error answerPackage(StringRef path, Options &options) {
  Expected<json::Object> answer = compileForPackage(path, options);
  json::Object fields = answer ? std::move(*answer) : json::Object();
  handleAllErrors(
      answer.takeError(),
      [&](const NeedsFixedSizes &need) {
        fields["error"] = json::fixUTF8(need.text);
        fields["needs_fixed_sizes"] = need.dims;
      },
      [&](const HasBounds &stop) {
        fields["error"] = stop.message();
        fields["has_bounds"] = true;
      },
      [&](const ErrorInfoBase &other) {
        fields["error"] = json::fixUTF8(other.message());
      });
  outs() << json::Value(std::move(fields));
  return Error::success();
}

Error emitGraph(StringRef path, Options &options, OutputSet &outputs) {
  if (!options.report.empty())
    return userError("--emit={0} has no memory report", options.emit);
  if (Error error = options.bindSingleDims("--emit=" + options.emit))
    return error;
  std::unique_ptr<mlir::MLIRContext> context = createContext();
  auto graph = options.emit == "mlir"
                   ? loadGraph(*context, path, options.graph)
                   : loadPinnedGraph(*context, path, options.graph,
                                     Progress().listener());
  if (!graph)
    return graph.takeError();
  return outputs.write(options.output, [&](raw_ostream &out) {
    // The locations hold the names of the source's nodes.
    (*graph)->print(out, mlir::OpPrintingFlags().enableDebugInfo());
  });
}

/// A size or a range for each `--dim`.
using Combination = std::vector<SizeRange>;

Expected<std::vector<Combination>> listCombinations(const Options &options) {
  std::vector<Combination> combinations(1);
  for (const auto &[name, items] : options.dimLists) {
    if (combinations.size() * items.size() > kMaxVariants)
      return userError("--dim asks for more than {0} variants", kMaxVariants);
    for (const Combination &shorter : std::exchange(combinations, {}))
      for (SizeRange item : items)
        combinations.emplace_back(shorter).push_back(item);
  }
  return combinations;
}

Expected<std::string> generateOutput(CompiledModel &model, StringRef kind) {
  if (kind == "llvm")
    return model.generateLLVM();
  if (kind == "asm" || kind == "ptx")
    return model.generateAssembly();
  return kind == "obj" ? model.linkObject() : model.linkSharedObject();
}

Error writeFiles(CompiledModel &model, const Options &options,
                 OutputSet &outputs) {
  std::string weights = weightsBeside(options.output);
  bool writesWeights = options.isLinkable() && model.hasSeparateWeights();
  if (writesWeights && !options.hasFilesBeside())
    return userError("the weights go in a file beside the output, so -o must "
                     "name a file, and not {0}",
                     options.output);
  if (Error error = writesWeights ? outputs.claim(weights) : Error::success())
    return error;
  Expected<std::string> contents = generateOutput(model, options.emit);
  if (!contents)
    return contents.takeError();
  // The header goes first, as the first release's would link with any object.
  // The object goes last, so that make sees an interrupted compile as undone.
  if (options.hasFilesBeside())
    if (Error error =
            outputs.write(headerBeside(options.output),
                          [&](raw_ostream &out) { model.printHeader(out); }))
      return error;
  if (writesWeights)
    if (Error error = outputs.write(
            weights, [&](raw_ostream &out) { model.printWeights(out); }))
      return error;
  return outputs.write(options.output,
                       [&](raw_ostream &out) { out << *contents; });
}

Error emitCode(StringRef path, Options &options, OutputSet &outputs) {
  if (options.target == kReferenceTarget)
    return userError("the reference target has no machine code: it interprets "
                     "what --emit=pinned writes");
  BuildOptions build;
  if (Error error = Target::lookup(options.target).moveInto(build.target))
    return error;
  if (options.emit == "ptx" && !build.target.isGpu())
    return userError("PTX is for a GPU, but the target is {0}: add "
                     "--target=sm_80 or --target=sm_90",
                     options.target);
  build.prefix =
      options.prefix.empty() ? prefixFor(options.output) : options.prefix;
  build.separateWeights = options.separateWeights;
  auto combinations = listCombinations(options);
  if (!combinations)
    return combinations.takeError();

  Progress progress;
  std::unique_ptr<mlir::MLIRContext> context = createContext();
  std::vector<mlir::OwningOpRef<mlir::ModuleOp>> graphs;
  std::vector<Variant> variants;
  for (const Combination &combination : *combinations) {
    Variant &variant = variants.emplace_back();
    for (auto [dim, range] : zip_equal(options.dimLists, combination))
      bindDim(options.graph, dim.first, range);
    if (Error error =
            loadPinnedGraph(*context, path, options.graph, progress.listener())
                .moveInto(graphs.emplace_back()))
      return error;
    variant.graph = *graphs.back();
    build.dimNames.clear();
    for (auto [dim, range] : zip_equal(options.dimLists, combination)) {
      if (!growsWithState(variant.graph, dim.first)) {
        build.dimNames.push_back(dim.first);
        variant.dims.push_back(range.highest);
      } else if (dim.second.size() > 1) {
        return userError("state grows along '{0}', so --dim takes one range",
                         dim.first);
      }
    }
  }
  progress.enter("generating kernels");
  Expected<CompiledModel> model = CompiledModel::build(variants, build);
  if (!model)
    return userError("{0}: {1}", path, toString(model.takeError()));
  progress.enter("generating machine code");

  MemoryReport report;
  int threads = options.threads ? options.threads : dlc_default_threads();
  if (options.memoryLimit || !options.report.empty())
    if (Error error = (options.chosenSizes.empty()
                           ? model->memoryReport(threads)
                           : model->memoryReport(threads, options.chosenSizes))
                          .moveInto(report))
      return error;
  // This machine's own memory says nothing of the one that will run the file.
  if (runtime::Message refusal;
      options.memoryLimit &&
      runtime::MemoryLimits{options.memoryLimit}.admit(report.total(), refusal))
    return userError("{0}: {1}", path, refusal.text());
  if (!options.output.empty())
    if (Error error = writeFiles(*model, options, outputs))
      return error;
  progress.finish();
  if (options.report == "json")
    report.printJson(outs());
  else if (options.report == "table")
    report.printTable(outs());
  return Error::success();
}

/// Whether there is a weights file to claim is known only after compiling.
Error claimOutputs(StringRef model, const Options &options,
                   OutputSet &outputs) {
  if (options.output.empty())
    return Error::success();
  std::string header = headerBeside(options.output);
  if (Error error =
          protectModel(outputs, model,
                       {options.output, header, weightsBeside(options.output)}))
    return error;
  if (Error error = outputs.claim(options.output))
    return error;
  return options.hasFilesBeside() ? outputs.claim(header) : Error::success();
}

Error compile(ArrayRef<std::string> arguments, Options &options) {
  if (options.listsOps) {
    outs() << join(supportedOnnxOps(), "\n") << '\n';
    return Error::success();
  }
  if (options.clearsCache)
    return arguments.empty() ? clearCache()
                             : userError("--clear-cache takes no model");
  Expected<std::string> path = onlyModel(arguments);
  if (!path)
    return path.takeError();
  if (options.servesPackage)
    return answerPackage(*path, options);
  if (options.output.empty() && options.report.empty())
    return userError("no output was given: add -o FILE or --memory-report");
  if (!options.chosenSizes.empty() && options.report.empty() &&
      !options.memoryLimit)
    return userError(
        "--at is for --memory-report or --memory-limit; to compile "
        "for one size, give it to --dim");
  std::string extension = sys::path::extension(options.output).lower();
  if (extension == ".h" || extension == ".weights")
    return userError("{0} is the name of a file that is written beside the "
                     "output; give -o the name of the object",
                     options.output);
  if (options.emit.empty())
    options.emit = StringSwitch<StringRef>(extension)
                       .Case(".o", "obj")
                       .Case(".ll", "llvm")
                       .Case(".s", "asm")
                       .Case(".ptx", "ptx")
                       .Case(".mlir", "mlir")
                       .Default("so");
  OutputSet outputs;
  if (Error error = claimOutputs(*path, options, outputs))
    return error;
  if (Error error = options.emit == "mlir" || options.emit == "pinned"
                        ? emitGraph(*path, options, outputs)
                        : emitCode(*path, options, outputs))
    return error;
  return outputs.commit();
}

} // namespace

int main(int argc, char **argv) {
  Tool tool{"dlc-compile",
            "Usage: dlc-compile MODEL -o FILE [options]\n\n"
            "Compiles an .onnx or .mlir model ahead of time.",
            "  dlc-compile net.onnx -o net.o      an object and net.h, for C\n"
            "  dlc-compile net.onnx -o net.so --dim batch=1..64\n"
            "  dlc-compile net.onnx -o net.o --target=aarch64-sve\n"
            "  dlc-compile net.onnx --memory-report --threads=4\n"
            "  dlc-compile net.onnx --emit=pinned -o net.mlir\n"};
  Options options;
  addFlags(tool.flags, options);
  return tool.main(argc, argv, [&](ArrayRef<std::string> arguments) {
    return compile(arguments, options);
  });
}
