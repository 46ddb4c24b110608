#include "Fixture.h"

#include <dlfcn.h>

class Load : public RuntimeTest {
protected:
  static std::string weightsFile(float factor, uint64_t hash = 11) {
    dlc_weights_header header{
        DLC_WEIGHTS_MAGIC, DLC_FORMAT_VERSION, 4, {hash, 12}};
    std::string bytes(reinterpret_cast<char *>(&header), sizeof header);
    bytes.resize(DLC_WEIGHTS_OFFSET);
    return bytes.append(reinterpret_cast<char *>(&factor), sizeof factor);
  }
};

TEST_F(Load, DescribesTheModel) {
  Model model = load(built("twice"));
  ASSERT_TRUE(model) << error();
  EXPECT_STREQ(dlc_model_describe(model.get())->variants[1].tensors[1].name,
               "y");
}

TEST_F(Load, NamesAMissingFile) {
  EXPECT_FALSE(load("absent.so"));
  EXPECT_EQ(status, DLC_BAD_FILE);
  EXPECT_EQ(error(), "cannot read absent.so: No such file or directory");
}

TEST_F(Load, RefusesWhatIsNoModel) {
  for (const std::string &path :
       {write("empty.so", ""), write("text.so", std::string(999, 'x')),
        std::string("/proc/self/exe"), folder.string()}) {
    EXPECT_FALSE(load(path));
    EXPECT_EQ(error(), path + " is not a compiled dlc model");
  }
}

TEST_F(Load, RefusesAFileCutAnywhere) {
  std::string whole = contents(built("twice"));
  for (size_t size = 64; size < whole.size(); size += 97) {
    std::string path = write("cut.so", whole.substr(0, size));
    ASSERT_FALSE(load(path)) << size;
    EXPECT_EQ(error(), path + " is cut short");
  }
}

TEST_F(Load, RefusesAnotherVersion) {
  EXPECT_FALSE(load(built("future")));
  EXPECT_TRUE(error().ends_with(
      "has format version 99, but this runtime reads versions up to 5"));
}

TEST_F(Load, RefusesWhatTheCpuCannotRun) {
  EXPECT_FALSE(load(built("exotic")));
  EXPECT_EQ(status, DLC_UNSUPPORTED_CPU);
  EXPECT_TRUE(error().ends_with("needs a tenth pipeline"));
}

TEST_F(Load, SeesAFileThatWasReplaced) {
  for (const char *name : {"net.so", "$ORIGIN/net.so"}) {
    std::string path = write(name, contents(built("twice")));
    Model old = load(path), alias = load(path);
    alias.reset();
    write(name, contents(built("thrice")));
    Model fresh = load(path);
    EXPECT_EQ(run(fresh), ramp(8, 3));
    EXPECT_EQ(run(old), ramp(8, 2));
  }
}

TEST_F(Load, LeavesDebuggersANameThatOpens) {
  Model model = load(built("twice"));
  Dl_info library;
  ASSERT_TRUE(dladdr(dlc_model_describe(model.get()), &library));
  EXPECT_TRUE(std::filesystem::equivalent(library.dli_fname, built("twice")));
}

TEST_F(Load, MapsTheWeightsBesideTheModel) {
  write("a.b/net.weights", weightsFile(5));
  EXPECT_EQ(run(load(write("a.b/net.so", contents(built("side"))))),
            ramp(8, 5));
  EXPECT_EQ(run(load(write("a.b/net", contents(built("side"))))), ramp(8, 5));
}

TEST_F(Load, MapsWeightsFromAGivenPath) {
  EXPECT_EQ(run(load(built("side"), write("w", weightsFile(7)).c_str())),
            ramp(8, 7));
}

TEST_F(Load, RefusesWrongWeights) {
  EXPECT_FALSE(load(built("side")));
  EXPECT_TRUE(error().ends_with("side.weights: No such file or directory"));
  EXPECT_FALSE(load(built("side"), write("w", weightsFile(7, 13)).c_str()));
  EXPECT_TRUE(
      error().ends_with("does not hold the weights of " + built("side")));
  EXPECT_FALSE(
      load(built("side"), write("w", weightsFile(7).substr(0, 4098)).c_str()));
  EXPECT_TRUE(error().ends_with("/w is cut short"));
}
