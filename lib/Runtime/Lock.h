// std::mutex would need the C++ library.
#ifndef DLC_RUNTIME_LOCK_H
#define DLC_RUNTIME_LOCK_H

#include <pthread.h>

namespace dlc::runtime {

struct Mutex {
  pthread_mutex_t state = PTHREAD_MUTEX_INITIALIZER;
};

class Lock {
public:
  explicit Lock(Mutex &mutex) : mutex(mutex) {
    pthread_mutex_lock(&mutex.state);
  }
  Lock(const Lock &) = delete;
  ~Lock() { pthread_mutex_unlock(&mutex.state); }

private:
  Mutex &mutex;
};

} // namespace dlc::runtime

#endif // DLC_RUNTIME_LOCK_H
