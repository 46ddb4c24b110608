#include "Fixture.h"

#include <algorithm>
#include <semaphore>

namespace {

using Event = std::unique_ptr<dlc_event, void (*)(dlc_event *)>;

class EventTest : public RuntimeTest {
protected:
  Event submit(Floats &from, Floats &to) {
    int64_t size = std::ssize(from);
    dlc_buffer input{from.data(), DLC_F32, 1, &size};
    dlc_buffer output{to.data(), DLC_F32, 1, &size};
    dlc_event *event = nullptr;
    status =
        dlc_model_submit(model.get(), context.get(), &input, &output, &event);
    return {event, dlc_event_destroy};
  }

  /// The next run to be submitted cannot end until the gate is released.
  Event submitBehindGate() {
    options().observer_self = &gate;
    options().observer = [](void *self, int64_t, const void *) {
      static_cast<std::binary_semaphore *>(self)->acquire();
      return 0;
    };
    Event event = submit(x, y);
    options().observer = nullptr;
    return event;
  }

  Model model = load(built("twice"));
  Floats x = ramp(8), y = Floats(8), z = Floats(8);
  std::binary_semaphore gate{0};
};

TEST_F(EventTest, IsDoneOnlyWhenTheRunIs) {
  Event first = submitBehindGate(), second = submit(y, z);
  EXPECT_FALSE(dlc_event_is_done(first.get()));
  EXPECT_FALSE(dlc_event_is_done(second.get()));
  gate.release();
  EXPECT_EQ(dlc_event_wait(second.get()), DLC_OK);
  EXPECT_TRUE(dlc_event_is_done(first.get()));
  EXPECT_EQ(z, ramp(8, 4));
}

TEST_F(EventTest, ARunKeepsTheOptionsThatItWasSubmittedWith) {
  Event first = submitBehindGate();
  options().seed = 5;
  Event second = submit(x, z);
  options().seed = 7;
  gate.release();
  EXPECT_EQ(run(model), ramp(8, 2, 7));
  EXPECT_TRUE(dlc_event_is_done(second.get()));
  EXPECT_EQ(z, ramp(8, 2, 5));
}

TEST_F(EventTest, CarriesTheErrorOfItsOwnRun) {
  options().observer = [](void *, int64_t, const void *) { return 1; };
  Event cancelled = submit(x, y);
  options().observer = nullptr;
  Event next = submit(x, z);
  EXPECT_EQ(dlc_event_wait(next.get()), DLC_OK);
  EXPECT_EQ(dlc_event_wait(cancelled.get()), DLC_CANCELLED);
  EXPECT_STREQ(dlc_event_error(cancelled.get()), "the run was cancelled");
  EXPECT_STREQ(dlc_event_error(next.get()), "");
}

TEST_F(EventTest, BuffersThatDoNotFitGiveNoEvent) {
  x.resize(7);
  EXPECT_EQ(submit(x, y), nullptr);
  EXPECT_EQ(status, DLC_BAD_ARGUMENT);
  EXPECT_EQ(error(), "input 'x' is float32[7], but the model has float32[8]");
}

TEST_F(EventTest, EverythingMayBeReleasedInAnyOrderWithWorkInFlight) {
  std::string order = "cem";
  do {
    context = makeContext();
    model = load(built("twice"));
    z.assign(8, 0);
    Event first = submitBehindGate(), second = submit(y, z);
    for (char which : order) {
      if (which == 'e')
        second.reset();
      if (which == 'm')
        model.reset();
      if (which == 'c') {
        gate.release();
        context.reset();
      }
    }
    EXPECT_EQ(z, ramp(8, 4)) << order;
    EXPECT_EQ(dlc_event_wait(first.get()), DLC_OK);
  } while (std::ranges::next_permutation(order).found);
}

TEST_F(EventTest, ManyThreadsMayWait) {
  Event event = submitBehindGate();
  std::vector<std::jthread> waiters;
  waiters.reserve(4);
  for (int i = 0; i < 4; ++i)
    waiters.emplace_back([&] {
      EXPECT_EQ(dlc_event_wait(event.get()), DLC_OK);
      EXPECT_EQ(y, ramp(8, 2));
    });
  gate.release();
}

TEST_F(EventTest, TheThreadEndsAndStartsWithoutLosingARun) {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    options().seed = seed;
    Event first = submit(x, y);
    if (seed % 2)
      dlc_event_wait(first.get());
    ASSERT_EQ(dlc_event_wait(submit(y, z).get()), DLC_OK);
    ASSERT_EQ(z, ramp(8, 4, float(3 * seed)));
  }
}

TEST_F(EventTest, AForkLeavesTheRunToTheParent) {
  Event event = submitBehindGate();
  EXPECT_EXIT(_exit(dlc_event_wait(event.get()) != DLC_CANCELLED),
              testing::ExitedWithCode(0), "");
  gate.release();
  EXPECT_EQ(dlc_event_wait(event.get()), DLC_OK);
}

TEST_F(EventTest, AStreamIsRefusedForACpuModel) {
  int64_t size = 8;
  dlc_buffer input{x.data(), DLC_F32, 1, &size},
      output{y.data(), DLC_F32, 1, &size};
  dlc_event *event = nullptr;
  EXPECT_EQ(dlc_model_enqueue(model.get(), context.get(), &input, &output,
                              nullptr, &event),
            DLC_BAD_ARGUMENT);
  EXPECT_TRUE(error().starts_with("a stream is for a GPU"));
}

} // namespace
