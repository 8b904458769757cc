#include "cli/signals.h"

#include <csignal>

#include <sys/syscall.h>
#include <unistd.h>

#include "base/thread_pool.h"
#include "files/temporary_path.h"

namespace gconv::cli {
namespace {

void CleanUpAndEnd(int number) {
  // The main thread does the writing, and blocks the signal while it must not be stopped.
  if (ThreadId() != getpid()) {
    syscall(SYS_tgkill, getpid(), getpid(), number);
    return;
  }
  TemporaryPath::RemoveAll();
  std::signal(number, SIG_DFL);
  std::raise(number);
  _exit(128 + number);  // A container's first process outlives signals at their defaults.
}

}  // namespace

void InstallSignalHandlers() {
  std::signal(SIGXFSZ, SIG_IGN);
  for (const int number : kTerminationSignals) {
    struct sigaction action = {};
    if (sigaction(number, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) {
      action.sa_handler = CleanUpAndEnd;
      action.sa_flags = SA_RESTART | SA_NODEFER;
      sigaction(number, &action, nullptr);
    }
  }
}

}  // namespace gconv::cli
