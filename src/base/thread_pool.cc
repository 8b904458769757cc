// A model hands out work every few microseconds, so threads spin before they sleep. Yet a thread
// may lose its core to another process for milliseconds, and a barrier would pay that at each step.
// So the caller waits only for a worker that has begun its part, and an idle worker yields its
// core.

#include "base/thread_pool.h"

#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>
#include <memory>
#include <thread>
#include <vector>

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace gconv {
namespace {

using Clock = std::chrono::steady_clock;
using Part = std::function<void(int)>;
using std::chrono::microseconds;

// How long a worker stays awake for its next part, and how often it yields meanwhile.
constexpr microseconds kWorkerSpin{2000};
constexpr microseconds kYieldInterval{5};
// How long the caller spins for a part to end. It never yields, which would give a busy process a
// whole time slice. It sleeps instead, which frees its core for the worker.
constexpr microseconds kCallerSpin{300};

// Twice the usual line, since processors fetch lines in pairs.
constexpr size_t kCacheLine = 128;

void Pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// One thread, and the part that is offered to it.
class alignas(kCacheLine) Worker {
 public:
  explicit Worker(int number) : number_(number) { std::thread(&Worker::Serve, this).detach(); }

  void Offer(const Part& part) {
    part_ = &part;
    Enter(State::kOffered);
  }

  // Whether the offer was withdrawn before the thread took it up.
  bool Withdraw() { return Claim(State::kIdle); }

  void Wait() {
    if (!SpinWhile(State::kRunning, kCallerSpin)) {
      while (state_ == State::kRunning) {
        SleepIf(State::kRunning);
      }
    }
  }

 private:
  enum class State : uint32_t { kIdle, kOffered, kRunning };

  [[noreturn]] void Serve() {
    pthread_setname_np(pthread_self(), "gconv");
    sigset_t signals{};
    for (const int number : kTerminationSignals) {
      sigaddset(&signals, number);
    }
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    while (true) {
      AwaitOffer();
      if (Claim(State::kRunning)) {
        (*part_)(number_);
        Enter(State::kIdle);
      }
    }
  }

  // The offer may be gone again on return.
  void AwaitOffer() {
    const Clock::time_point deadline = Clock::now() + kWorkerSpin;
    while (!SpinWhile(State::kIdle, kYieldInterval)) {
      if (Clock::now() > deadline) {
        SleepIf(State::kIdle);
        return;
      }
      std::this_thread::yield();
    }
  }

  // Settles whether the thread or the caller gets an offered part.
  bool Claim(State next) {
    State offered = State::kOffered;
    return state_ == offered && state_.compare_exchange_strong(offered, next);
  }

  void Enter(State state) {
    state_ = state;
    if (sleepers_ > 0) {
      syscall(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, /*both threads*/ 2);
    }
  }

  // Whether the state changed in time.
  bool SpinWhile(State state, microseconds limit) const {
    const Clock::time_point deadline = Clock::now() + limit;
    while (state_ == state) {
      if (Clock::now() > deadline) {
        return false;
      }
      Pause();
    }
    return true;
  }

  // std::atomic::wait would yield first, and would sleep on through an offer that was withdrawn.
  void SleepIf(State state) {
    ++sleepers_;
    syscall(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, static_cast<uint32_t>(state), nullptr);
    --sleepers_;
  }

  std::atomic<State> state_ = State::kIdle;
  std::atomic<int> sleepers_ = 0;
  const Part* part_ = nullptr;
  int number_;
};

// The workers that serve one caller at a time. Each always gets the part of the same number, whose
// data may still be in its cache.
class Team {
 public:
  // A team that no other caller has, until it has run.
  static Team& Reserve() {
    for (Team* team = teams; team != nullptr; team = team->next_) {
      if (!team->reserved_.exchange(true)) {
        return *team;
      }
    }
    // A forked child has none of the threads.
    [[maybe_unused]] static const int registered =
        pthread_atfork(nullptr, nullptr, [] { teams = nullptr; });
    auto* team = new Team();  // Never destroyed, since its threads run on at exit.
    while (!teams.compare_exchange_weak(team->next_, team)) {
    }
    return *team;
  }

  void Run(int count, const Part& part) noexcept {
    const int helpers = Grow(count - 1);
    for (int i = 0; i < helpers; ++i) {
      workers_[i]->Offer(part);
    }
    part(0);
    for (int i = 0; i < count - 1; ++i) {
      if (i >= helpers || workers_[i]->Withdraw()) {
        part(i + 1);
      }
    }
    for (int i = 0; i < helpers; ++i) {
      workers_[i]->Wait();
    }
    reserved_ = false;
  }

 private:
  // Returns how many of the wanted workers there are.
  int Grow(int wanted) {
    try {
      workers_.reserve(wanted);
      while (std::ssize(workers_) < wanted) {
        workers_.push_back(std::make_unique<Worker>(std::ssize(workers_) + 1));
      }
    } catch (const std::exception&) {
      return static_cast<int>(workers_.size());  // The process is at a limit on threads or memory.
    }
    return wanted;
  }

  static inline std::atomic<Team*> teams = nullptr;

  Team* next_ = nullptr;
  std::atomic<bool> reserved_ = true;
  std::vector<std::unique_ptr<Worker>> workers_;
};

}  // namespace

void RunOnThreadPool(int count, const std::function<void(int)>& part) {
  Team::Reserve().Run(count, part);
}

int ThreadId() {
  return static_cast<int>(syscall(SYS_gettid));
}

}  // namespace gconv
