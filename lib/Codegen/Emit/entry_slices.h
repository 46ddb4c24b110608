/* The part of entry.c that runs the slices of a loop side by side, in one of
 * two ways.
 *
 * Where each thread can have a room, a slice is one task: the thread does its
 * launches *alone*, with no barrier between them.
 *
 * Where the rooms or the slices are fewer than the threads, each slice gets a
 * *lane*. The lanes go through the body in step, and the threads share the
 * tasks of all. A pool hands out neighbouring tasks, so each lane has its team.
 */
#ifndef DLC_CODEGEN_EMIT_ENTRY_SLICES_H
#define DLC_CODEGEN_EMIT_ENTRY_SLICES_H

#include "entry_launch.h"

typedef void (*slices_function)(const struct run *, struct walk *,
                                const struct entry_instruction *);

/* A loop that `walk` has come to. */
struct slices {
  const struct run *run;
  struct walk *walk;
  const struct entry_slices *loop;
  int64_t step, count;
};

/* Its words and arguments follow it. */
struct frame {
  struct walk walk;
  /* What a lane does in this step: slices, if it has `run`, or else a launch.
   */
  struct slices slices;
  struct launch launch;
};
_Static_assert(sizeof(struct frame) <= ENTRY_FRAME_HEADER_BYTES, "");

enum frame_use { FOR_LANE, FOR_WORKER };

static struct frame *frame_of(const struct run *run, int64_t number,
                              enum frame_use use) {
  return (struct frame *)(own_part(run, number) + run->program->scratch_bytes +
                          use * run->program->frame_bytes);
}

static void **arguments_of(const struct frame *frame) {
  return (void **)(frame->walk.words + frame->walk.program->word_count);
}

static struct slices slices_at(const struct run *run, struct walk *walk,
                               const struct entry_instruction *at) {
  int64_t step = value_of(at->b, walk->words);
  return (struct slices){run, walk, &run->program->slices[at->target], step,
                         divide_up(value_of(at->a, walk->words), step)};
}

/* At most one for each thread. */
static int64_t count_rooms(const struct slices *slices) {
  int64_t threads = threads_of(slices->run);
  int64_t bytes = value_of(slices->loop->bytes, slices->walk->words);
  int64_t shares = threads * value_of(slices->loop->share, slices->walk->words);
  return shares / threads >= bytes || shares / bytes >= threads - 1
             ? threads
             : shares / bytes + 1;
}

/* Sets `frame` to walk through one slice, in room number `room`. */
static void begin_slice(struct frame *frame, const struct slices *slices,
                        int64_t slice, int64_t room) {
  const struct run *run = slices->run;
  const struct entry_slices *loop = slices->loop;
  int64_t *words = (int64_t *)((char *)frame + ENTRY_FRAME_HEADER_BYTES);
  __builtin_memcpy(words, slices->walk->words,
                   run->program->word_count * sizeof *words);
  frame->walk =
      (struct walk){run->program, words, 0, loop->top, loop->end, 0, DLC_OK};
  words[loop->start] = slice * slices->step;
  words[loop->stop] = words[loop->start] + 1;
  if (room == 0)
    return;
  int64_t threads = threads_of(run);
  words[loop->base] =
      (own_part(run, threads) - (const char *)run->spaces[ENTRY_WORKSPACE]) +
      threads * value_of(loop->inner_shares, words) +
      (room - 1) * value_of(loop->bytes, words);
}

static void run_alone(void *closure, int64_t slice, int worker) {
  const struct slices *slices = closure;
  struct frame *frame = frame_of(slices->run, worker, FOR_WORKER);
  begin_slice(frame, slices, slice, worker);
  float_state saved = enter_pinned_arithmetic();
  for (const struct entry_instruction *at; (at = advance(&frame->walk));) {
    if (at->opcode != ENTRY_LAUNCH)
      continue;
    struct launch launch = prepare_launch(slices->run, at, frame->walk.words,
                                          arguments_of(frame), 1, 1);
    for (int64_t task = 0; task < launch.tasks; ++task)
      call_kernel(&launch, task, worker);
  }
  restore_float_state(saved);
  if (frame->walk.status != DLC_OK)
    __atomic_store_n(&slices->walk->status, frame->walk.status,
                     __ATOMIC_RELAXED);
}

struct lanes {
  const struct run *run;
  /* The most that any has in this step. */
  int64_t tasks_each;
};

static void run_lane_task(void *closure, int64_t task, int worker) {
  const struct lanes *lanes = closure;
  struct frame *lane = frame_of(lanes->run, task / lanes->tasks_each, FOR_LANE);
  task %= lanes->tasks_each;
  if (task >= lane->launch.tasks)
    return;
  if (lane->slices.run)
    run_alone(&lane->slices, task, worker);
  else
    run_launch_task(&lane->launch, task, worker);
}

/* Takes a lane to its next step, which has no tasks if the lane is through. A
 * loop in it is one step if its slices can be alone. */
static void advance_lane(const struct run *run, struct frame *lane,
                         int64_t lanes) {
  lane->launch.tasks = 0;
  for (const struct entry_instruction *at;
       lane->launch.tasks == 0 && (at = advance(&lane->walk));) {
    if (at->opcode == ENTRY_LAUNCH) {
      lane->slices.run = 0;
      lane->launch = prepare_launch(run, at, lane->walk.words,
                                    arguments_of(lane), threads_of(run), lanes);
      continue;
    }
    lane->slices = slices_at(run, &lane->walk, at);
    if (lane->slices.count > 1 &&
        count_rooms(&lane->slices) == threads_of(run)) {
      lane->launch.tasks = lane->slices.count;
      lane->walk.next = lane->slices.loop->end;
    }
  }
}

static dlc_status run_in_lanes(const struct slices *slices, int64_t first,
                               int64_t count) {
  const struct run *run = slices->run;
  for (int64_t i = 0; i < count; ++i)
    begin_slice(frame_of(run, i, FOR_LANE), slices, first + i, i);
  for (;;) {
    struct lanes lanes = {run, 0};
    for (int64_t i = 0; i < count; ++i) {
      struct frame *lane = frame_of(run, i, FOR_LANE);
      advance_lane(run, lane, count);
      if (lane->walk.status != DLC_OK)
        return lane->walk.status;
      if (lane->launch.tasks > lanes.tasks_each)
        lanes.tasks_each = lane->launch.tasks;
    }
    if (lanes.tasks_each == 0)
      return DLC_OK;
    run_tasks(run, count * lanes.tasks_each, run_lane_task, &lanes);
    if (observe(run->options, slices->loop->first_launch, 0))
      return DLC_CANCELLED;
  }
}

/* The slices that fill whole rounds of the threads go alone. So do the rest if
 * the idle threads lose less than barriers would. */
static int64_t count_alone(const struct slices *slices) {
  int64_t threads = threads_of(slices->run), rest = slices->count % threads;
  if (count_rooms(slices) < threads)
    return 0;
  int64_t flops = value_of(slices->loop->flops, slices->walk->words);
  return flops / threads * (threads - rest) <= slices->loop->barrier_flops
             ? slices->count
             : slices->count - rest;
}

/* It leaves to `walk` the slices that are as well done one by one. */
void entry_run_slices(const struct run *run, struct walk *walk,
                      const struct entry_instruction *at) {
  struct slices slices = slices_at(run, walk, at);
  int64_t rooms = count_rooms(&slices);
  if (slices.count < 2 || rooms < 2)
    return;
  int64_t done = count_alone(&slices);
  run_tasks(run, done, run_alone, &slices);
  if (done != 0 && walk->status == DLC_OK)
    walk->status = observe(run->options, slices.loop->first_launch, 0);
  for (int64_t left;
       walk->status == DLC_OK && (left = slices.count - done) > 1;) {
    int64_t lanes = divide_up(left, divide_up(left, rooms));
    walk->status = run_in_lanes(&slices, done, lanes);
    done += lanes;
  }
  if (walk->status == DLC_UNSUPPORTED_SHAPE)
    refuse(walk->outcome, overflow_refusal);
  walk->has_launched = 1;
  walk->words[slices.loop->start] = done * slices.step;
}

#endif /* DLC_CODEGEN_EMIT_ENTRY_SLICES_H */
