/* Runs a linked model on the program's own threads, without dlc's runtime.
 * A real program would hand the tasks to threads that it keeps. */
#include "classify.h"

#include <pthread.h>

enum { THREADS = 3 };

struct share {
  dlc_task task;
  void *closure;
  int64_t count;
  int worker;
};

static void *run_share(void *argument) {
  const struct share *share = argument;
  for (int64_t i = share->worker; i < share->count; i += THREADS)
    share->task(share->closure, i, share->worker);
  return NULL;
}

static void parallel_for(void *self, int64_t count, dlc_task task,
                         void *closure) {
  struct share shares[THREADS];
  pthread_t threads[THREADS];
  int started = 0;
  for (int worker = 0; worker < THREADS; ++worker) {
    shares[worker] = (struct share){task, closure, count, worker};
    if (!pthread_create(&threads[started], NULL, run_share, &shares[worker]))
      ++started;
    else
      run_share(&shares[worker]);
  }
  while (started--)
    pthread_join(threads[started], NULL);
}

int main(void) {
  dlc_thread_pool pool = {.threads = THREADS, .parallel_for = parallel_for};
  return classify(&pool);
}
