#include "files/signal_block.h"

#include <algorithm>
#include <array>

#include "base/thread_pool.h"

namespace gconv {
namespace {

// For each signal number, how many of this thread's SignalBlocks hold it.
thread_local std::array<int, NSIG> block_counts = {};

bool HasDefaultAction(int number) {
  struct sigaction action = {};
  return sigaction(number, /*act=*/nullptr, &action) == 0 && action.sa_handler == SIG_DFL;
}

}  // namespace

SignalBlock::SignalBlock(Scope scope) {
  sigset_t before;
  pthread_sigmask(SIG_BLOCK, nullptr, &before);
  for (const int number : kTerminationSignals) {
    const bool blocked_by_host = sigismember(&before, number) == 1 && block_counts[number] == 0;
    if (!blocked_by_host && (scope == Scope::kAll || HasDefaultAction(number))) {
      sigaddset(&blocked_, number);
      ++block_counts[number];
    }
  }
  pthread_sigmask(SIG_BLOCK, &blocked_, nullptr);
}

SignalBlock::~SignalBlock() {
  for (const int number : kTerminationSignals) {
    if (sigismember(&blocked_, number) == 1 && --block_counts[number] > 0) {
      sigdelset(&blocked_, number);
    }
  }
  pthread_sigmask(SIG_UNBLOCK, &blocked_, nullptr);
}

bool SignalBlock::HasPending() const {
  sigset_t pending;
  sigpending(&pending);
  return std::ranges::any_of(kTerminationSignals, [&](int number) {
    return sigismember(&blocked_, number) == 1 && sigismember(&pending, number) == 1;
  });
}

}  // namespace gconv
