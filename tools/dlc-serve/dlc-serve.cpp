// Serves a compiled model to its parent. Built for AArch64, it is what runs
// under the emulator.
#include "dlc/Execution/Executable.h"

int main(int argc, char **argv) {
  if (argc != 3)
    return 2;
  return dlc::serveExecutable([&](const dlc::RunSettings &settings,
                                  std::unique_ptr<dlc::Executable> &model) {
    return dlc::openExecutable(dlc::createSession(settings), {argv[1], argv[2]},
                               model);
  });
}
