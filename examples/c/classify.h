#ifndef CLASSIFY_H
#define CLASSIFY_H

#include "net.h"

/* Runs the model on a test image, once on `pool` and once on this thread alone,
 * and prints the scores. Returns 0 if both runs gave the same bits. */
int classify(const dlc_thread_pool *pool);

#endif
