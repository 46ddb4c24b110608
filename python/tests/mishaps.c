/* Preloaded into a tool, it makes things go wrong at exact moments. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* MISHAP_NAME holds the number of the call and a signal, or 0 for a full disk.
 */
static int fails(const char *variable, int call) {
  const char *plan = getenv(variable);
  int when, number;
  if (!plan || sscanf(plan, "%d %d", &when, &number) != 2 || when != call)
    return 0;
  if (number)
    raise(number);
  errno = ENOSPC;
  return !number;
}

static void run_command(const char *variable) {
  const char *command = getenv(variable);
  if (command && (unsetenv("LD_PRELOAD") || system(command)))
    abort();
}

int fsync(int descriptor) {
  static int calls;
  int (*next)(int) = dlsym(RTLD_NEXT, "fsync");
  return fails("MISHAP_FSYNC", ++calls) ? -1 : next(descriptor);
}

int rename(const char *from, const char *to) {
  static _Atomic int calls;
  int (*next)(const char *, const char *) = dlsym(RTLD_NEXT, "rename");
  run_command("BEFORE_RENAME");
  if (fails("MISHAP_RENAME", ++calls) || next(from, to))
    return -1;
  run_command("AFTER_RENAME");
  return 0;
}
