/* Runs a linked model on the runtime library's thread pool. */
#include "classify.h"

#include <dlc/Runtime/runtime.h>

int main(void) {
  dlc_thread_pool *pool;
  if (dlc_pool_create(0, &pool) != DLC_OK)
    return 1;
  int result = classify(pool);
  dlc_pool_destroy(pool);
  return result;
}
