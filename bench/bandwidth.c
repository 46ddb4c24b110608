// Prints the bytes a second that some threads can read from memory.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

// GCC keeps a vector that is wider than the machine's in memory.
typedef uint64_t Quarter __attribute__((vector_size(16)));
typedef Quarter Line[4];
enum { kMaxThreads = 256, kBytes = 1 << 30, kRounds = 5, kMostStreams = 8 };

static size_t linesEach, streams;

static void *readPart(void *part) {
  Line *lines = part;
  Quarter sum = {0};
  size_t length = linesEach / streams;
  for (size_t i = 0; i < length; ++i)
    for (size_t stream = 0; stream < streams; ++stream) {
      const Quarter *line = lines[stream * (length - 17) + i];
      sum += (line[0] ^ line[1]) + (line[2] ^ line[3]);
    }
  lines[0][0] = sum;
  return NULL;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

int main(int count, char **arguments) {
  size_t threads = count == 2 ? strtoul(arguments[1], NULL, 10) : 0;
  Line *lines = aligned_alloc(1 << 21, kBytes);
  if (threads < 1 || threads > kMaxThreads || !lines)
    return 1;
  madvise(lines, kBytes, MADV_HUGEPAGE);
  memset(lines, 1, kBytes);
  linesEach = kBytes / sizeof(Line) / threads;
  double best = 0;
  // How many streams keep the most loads in flight depends on the core.
  for (streams = 1; streams <= kMostStreams; streams *= 2)
    for (int round = 0; round < kRounds; ++round) {
      pthread_t readers[kMaxThreads];
      double start = now();
      for (size_t i = 0; i < threads; ++i)
        pthread_create(&readers[i], NULL, readPart, lines + i * linesEach);
      for (size_t i = 0; i < threads; ++i)
        pthread_join(readers[i], NULL);
      double rate = kBytes / (now() - start);
      best = rate > best ? rate : best;
    }
  printf("%.0f\n", best);
  return 0;
}
