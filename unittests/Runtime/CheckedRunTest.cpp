// Each fault that a checked run is meant to show is committed once.
#include "Fixture.h"

#include <algorithm>
#include <cmath>

class CheckedRun : public RuntimeTest {
protected:
  CheckedRun() { context = makeContext({.threads = 1, .checked = 1}); }

  Floats runWithBehaviour(test_behaviour behaviour) {
    options().first_sample = behaviour;
    return run(model, ramp(64));
  }

  Model model = load(built("twice"));
};

TEST_F(CheckedRun, GivesTheSameAnswer) {
  context = makeContext({.threads = 4, .checked = 1});
  EXPECT_EQ(runWithBehaviour(BEHAVE), ramp(64, 2));
}

TEST_F(CheckedRun, ShufflesTasksAnewEachTime) {
  Floats first = runWithBehaviour(NUMBER_TASKS);
  EXPECT_NE(first, ramp(64));
  EXPECT_NE(first, runWithBehaviour(NUMBER_TASKS));
  std::sort(first.begin(), first.end());
  EXPECT_EQ(first, ramp(64));
}

TEST_F(CheckedRun, PoisonsTheWorkspace) {
  EXPECT_TRUE(std::isnan(runWithBehaviour(READ_UNSET_WORKSPACE)[0]));
}

TEST_F(CheckedRun, ReportsAWriteBelowABuffer) {
  runWithBehaviour(WRITE_BELOW_OUTPUT);
  EXPECT_EQ(error(), "the model wrote below the start of 'y'");
}

TEST_F(CheckedRun, StopsAtAStrayAccess) {
  for (auto fault : {READ_PAST_INPUT, WRITE_INPUT, WRITE_PAST_WORKSPACE})
    EXPECT_DEATH(runWithBehaviour(fault), "") << fault;
}
