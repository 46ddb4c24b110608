#include "Channel.h"

#include "Session.h"

#include <cerrno>
#include <poll.h>
#include <sys/socket.h>

void dlc::Channel::transferBytes(Direction direction, void *data,
                                 size_t bytes) {
  auto *position = static_cast<char *>(data);
  while (bytes && !failure) {
    ssize_t moved =
        direction == Send
            ? ::send(socket, position, bytes, MSG_DONTWAIT | MSG_NOSIGNAL)
            : ::recv(socket, position, bytes, MSG_DONTWAIT);
    if (moved > 0) {
      position += moved;
      bytes -= moved;
    } else if (moved == 0 || (errno != EAGAIN && errno != EINTR)) {
      failure = DLC_SYSTEM_ERROR;
    } else {
      pollfd wanted{socket, direction == Send ? short{POLLOUT} : short{POLLIN}};
      if (poll(&wanted, 1, isInterrupted ? kInterruptMilliseconds : -1) <= 0 &&
          isInterrupted && isInterrupted())
        failure = DLC_CANCELLED;
    }
  }
}
