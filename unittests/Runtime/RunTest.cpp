#include "Fixture.h"

class Running : public RuntimeTest {
protected:
  Model model = load(built("twice"));
};

TEST_F(Running, ChoosesTheVariantByShape) {
  EXPECT_EQ(run(model, ramp(64)), ramp(64, 2));
  EXPECT_EQ(run(model, ramp(8)), ramp(8, 2));
}

TEST_F(Running, PassesOnTheSeedAndStep) {
  options().seed = 7;
  options().step = 2;
  EXPECT_EQ(run(model), ramp(8, 2, 207));
}

TEST_F(Running, NamesAWrongShapeAndLeavesTheOutput) {
  EXPECT_EQ(run(model, ramp(5)), Floats(5, -1));
  EXPECT_EQ(status, DLC_BAD_ARGUMENT);
  EXPECT_EQ(error(), "input 'x' is float32[5], but the model has float32[8]");
}

TEST_F(Running, NamesEachBadBuffer) {
  float memory[200] = {};
  int64_t size = 64;
  auto refusal = [&](void *x, void *y, uint64_t type = DLC_F32) {
    dlc_buffer input{x, DLC_F32, 1, &size}, output{y, type, 1, &size};
    EXPECT_EQ(dlc_model_run(model.get(), context.get(), &input, &output),
              DLC_BAD_ARGUMENT);
    return error();
  };
  EXPECT_EQ(refusal(memory, memory + 64, DLC_I32),
            "output 'y' is int32[64], but the model has float32[64]");
  EXPECT_EQ(refusal(nullptr, memory), "input 'x' is null or misaligned");
  EXPECT_EQ(refusal(memory, reinterpret_cast<char *>(memory + 64) + 1),
            "output 'y' is null or misaligned");
  EXPECT_EQ(refusal(memory, memory + 63), "output 'y' overlaps input 'x'");
}

TEST_F(Running, RefusesNullsAndBadOptions) {
  EXPECT_EQ(dlc_model_run(model.get(), context.get(), nullptr, nullptr),
            DLC_BAD_ARGUMENT);
  EXPECT_EQ(dlc_model_prepare(model.get(), context.get(), 3), DLC_BAD_ARGUMENT);
  dlc_context *made = nullptr;
  for (int threads : {-1, DLC_MAX_THREADS + 1}) {
    dlc_context_options given{.size = sizeof given, .threads = threads};
    EXPECT_EQ(dlc_context_create(&given, &made), DLC_BAD_ARGUMENT);
  }
}

TEST_F(Running, ReadsNoOptionPastTheGivenSize) {
  dlc_context_options older{.size = offsetof(dlc_context_options, memory_limit),
                            .memory_limit = 1};
  dlc_context *made = nullptr;
  ASSERT_EQ(dlc_context_create(&older, &made), DLC_OK);
  context.reset(made);
  EXPECT_EQ(run(model), ramp(8, 2));
}

TEST_F(Running, HoldsToTheMemoryLimitByTheByte) {
  constexpr uint64_t need = 32 + 32 + 4 + 1000 + (64 + 2 * 64) + 2 * 500;
  context = makeContext({.threads = 2, .memory_limit = need});
  EXPECT_EQ(run(model), ramp(8, 2));
  context = makeContext({.threads = 2, .memory_limit = need - 1});
  EXPECT_EQ(run(model), Floats(8, -1));
  EXPECT_EQ(status, DLC_OUT_OF_MEMORY);
  EXPECT_EQ(error(), "the run needs 2260 bytes (0.0 MiB), but the memory limit "
                     "is 2259 bytes (0.0 MiB)");
}

TEST_F(Running, RefusesMoreThanTheMachineHas) {
  EXPECT_EQ(dlc_model_prepare(model.get(), context.get(), 2),
            DLC_OUT_OF_MEMORY);
  EXPECT_TRUE(error().starts_with("the run needs 7205759403793")) << error();
}

TEST_F(Running, StopsWhenTheObserverSaysSo) {
  options().observer = [](void *, int64_t, const void *) { return 1; };
  run(model);
  EXPECT_EQ(status, DLC_CANCELLED);
}

TEST_F(Running, UsesTheHostsPool) {
  int calls = 0;
  dlc_thread_pool pool{
      5, &calls, [](void *self, int64_t count, dlc_task task, void *closure) {
        ++*static_cast<int *>(self);
        while (count--)
          task(closure, count, 4);
      }};
  context = makeContext({.pool = &pool});
  EXPECT_EQ(run(model), ramp(8, 2));
  EXPECT_EQ(calls, 1);
}

TEST_F(Running, TwoModelsServeSeveralThreadsAtOnce) {
  Model other = load(built("thrice"));
  std::vector<std::jthread> threads;
  for (int i = 0; i < 4; ++i)
    threads.emplace_back([&] {
      Context own = makeContext();
      Floats y;
      for (int round = 0; round < 100; ++round) {
        ASSERT_EQ(runWith(round % 2 ? other : model, own, ramp(64), y), DLC_OK);
        ASSERT_EQ(y, ramp(64, round % 2 ? 3 : 2));
      }
    });
}

TEST_F(Running, ABufferOutlivesItsModel) {
  dlc_buffer buffer;
  ASSERT_EQ(dlc_buffer_create(
                dlc_model_describe(model.get())->variants[1].tensors, &buffer),
            DLC_OK);
  model.reset();
  std::fill_n(static_cast<float *>(buffer.data), 64, 1.F);
  EXPECT_EQ(buffer.shape[0], 64);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer.data) % 64, 0U);
  dlc_buffer_destroy(&buffer);
  EXPECT_EQ(buffer.data, nullptr);
}
