#include "WeightsFile.h"

#include "Heap.h"
#include "Lock.h"

#include <cerrno>
#include <utility>

namespace dlc::runtime {
namespace {

WeightsFile *files = nullptr;

/// A fork waits for it, so that the child finds it free and the list whole.
Mutex &filesMutex() {
  static Mutex mutex;
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] {
    auto unlock = [] { pthread_mutex_unlock(&mutex.state); };
    pthread_atfork([] { pthread_mutex_lock(&mutex.state); }, unlock, unlock);
  });
  return mutex;
}

} // namespace

WeightsFile *WeightsFile::share(int descriptor, const struct stat &status,
                                size_t bytes) {
  Lock lock(filesMutex());
  for (WeightsFile *known = files; known; known = known->next)
    if (known->device == status.st_dev && known->inode == status.st_ino &&
        known->mapping.size() == bytes) {
      ++known->users;
      return known;
    }
  auto *file = create<WeightsFile>();
  if (!file || !file->mapping.mapFile(descriptor, bytes)) {
    int reason = file ? errno : ENOMEM;
    destroy(file);
    errno = reason;
    return nullptr;
  }
  file->device = status.st_dev;
  file->inode = status.st_ino;
  file->users = 1;
  file->next = std::exchange(files, file);
  return file;
}

void WeightsFile::release(WeightsFile *file) {
  if (!file)
    return;
  Lock lock(filesMutex());
  if (--file->users > 0)
    return;
  WeightsFile **link = &files;
  while (*link != file)
    link = &(*link)->next;
  *link = file->next;
  destroy(file);
}

} // namespace dlc::runtime
