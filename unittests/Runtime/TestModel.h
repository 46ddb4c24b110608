#ifndef DLC_UNITTESTS_TESTMODEL_H
#define DLC_UNITTESTS_TESTMODEL_H

/* What the test model does when `first_sample` has this value. */
enum test_behaviour {
  BEHAVE,
  NUMBER_TASKS,
  READ_PAST_INPUT,
  WRITE_INPUT,
  WRITE_PAST_WORKSPACE,
  WRITE_BELOW_OUTPUT,
  READ_UNSET_WORKSPACE
};

#endif /* DLC_UNITTESTS_TESTMODEL_H */
