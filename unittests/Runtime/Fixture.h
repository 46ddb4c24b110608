#ifndef DLC_UNITTESTS_FIXTURE_H
#define DLC_UNITTESTS_FIXTURE_H

#include "TestModel.h"
#include "dlc/Runtime/runtime.h"

#include <filesystem>
#include <fstream>
#include <gtest/gtest.h>
#include <numeric>
#include <thread>

using Floats = std::vector<float>;
using Context = std::unique_ptr<dlc_context, void (*)(dlc_context *)>;
using Model = std::unique_ptr<dlc_model, void (*)(dlc_model *)>;

inline Context makeContext(dlc_context_options options = {.threads = 3}) {
  options.size = sizeof options;
  dlc_context *context = nullptr;
  EXPECT_EQ(dlc_context_create(&options, &context), DLC_OK);
  return {context, dlc_context_destroy};
}

inline Floats ramp(size_t count, float step = 1, float start = 0) {
  Floats values(count);
  for (size_t i = 0; i < count; ++i)
    values[i] = start + step * static_cast<float>(i);
  return values;
}

/// A context, a scratch folder, and short ways to load and run.
class RuntimeTest : public testing::Test {
protected:
  RuntimeTest() { std::filesystem::create_directory(folder); }
  ~RuntimeTest() override { std::filesystem::remove_all(folder); }

  static std::string built(const std::string &name) {
    return MODELS "/" + name + ".so";
  }

  static std::string contents(const std::string &path) {
    std::ifstream in(path);
    return {std::istreambuf_iterator<char>(in), {}};
  }

  /// Makes a new file, as a rename would.
  std::string write(const std::string &name, const std::string &bytes) const {
    std::filesystem::path path = folder / name;
    std::filesystem::create_directories(path.parent_path());
    std::filesystem::remove(path);
    std::ofstream(path) << bytes;
    return path;
  }

  /// Null if that fails, and then `status` says how.
  Model load(const std::string &path, const char *weights = nullptr) {
    dlc_model *model = nullptr;
    status = dlc_model_load(context.get(), path.c_str(), weights, &model);
    return {model, dlc_model_destroy};
  }

  static dlc_status runWith(const Model &model, const Context &with, Floats x,
                            Floats &y) {
    int64_t size = std::ssize(x);
    y.assign(size, -1);
    dlc_buffer input{x.data(), DLC_F32, 1, &size};
    dlc_buffer output{y.data(), DLC_F32, 1, &size};
    return dlc_model_run(model.get(), with.get(), &input, &output);
  }

  Floats run(const Model &model, const Floats &x = ramp(8)) {
    Floats y;
    status = runWith(model, context, x, y);
    return y;
  }

  dlc_run_options &options() { return *dlc_context_run_options(context.get()); }
  std::string error() const { return dlc_context_error(context.get()); }

  Context context = makeContext();
  dlc_status status = DLC_OK;
  const std::filesystem::path folder = std::filesystem::temp_directory_path() /
                                       ("dlc-test-" + std::to_string(getpid()));
};

#endif // DLC_UNITTESTS_FIXTURE_H
