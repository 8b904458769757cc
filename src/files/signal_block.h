#pragma once

#include <csignal>

namespace gconv {

// Blocks SIGHUP, SIGINT and SIGTERM in this thread while it lives, so that a write can finish or
// clean up first. One that arrives meanwhile is delivered afterwards. Blocks may end in any order.
class SignalBlock {
 public:
  enum class Scope {
    kAll,    // For a few system calls that must not be separated.
    kFatal,  // For long work: only the signals that the host neither handles nor ignores.
  };

  explicit SignalBlock(Scope scope = Scope::kAll);
  SignalBlock(const SignalBlock&) = delete;
  SignalBlock& operator=(const SignalBlock&) = delete;
  ~SignalBlock();

  // Whether a signal is waiting for this block to end.
  bool HasPending() const;

 private:
  sigset_t blocked_{};
};

}  // namespace gconv
