#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <functional>
#include <thread>

// Lets the host stop a long call, as Python does on Ctrl-C, with no signal handler of gconv's.

namespace gconv {

// While this lives, the work of this thread can be cancelled, including its parallel loops.
class Cancellation {
 public:
  // Makes `cancellation`, which may be null, the current one of this thread while the scope lives.
  class Scope {
   public:
    explicit Scope(Cancellation* cancellation);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    Cancellation* previous_;
  };

  static constexpr std::chrono::milliseconds kPollInterval{100};

  // `poll` is called on this thread, at most once in kPollInterval, and cancels by throwing.
  explicit Cancellation(std::function<void()> poll);

  // The cancellation that this thread's ThrowIfCancelled checks, or null.
  static Cancellation* Current();

 private:
  friend void ThrowIfCancelled();
  using Clock = std::chrono::steady_clock;

  void PollIfDue();

  std::function<void()> poll_;
  std::thread::id owner_ = std::this_thread::get_id();
  Clock::time_point next_poll_ = Clock::now() + kPollInterval;
  std::exception_ptr reason_;  // Set once, before `cancelled_`.
  std::atomic<bool> cancelled_ = false;
  Scope scope_{this};
};

// Rethrows what the poll threw, if it has. Call it often in any long loop, at points where an error
// would do no harm. It costs about as much as reading the clock.
void ThrowIfCancelled();

}  // namespace gconv
