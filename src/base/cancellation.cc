#include "base/cancellation.h"

#include <utility>

namespace gconv {
namespace {

thread_local Cancellation* current = nullptr;

}  // namespace

Cancellation::Scope::Scope(Cancellation* cancellation)
    : previous_(std::exchange(current, cancellation)) {}

Cancellation::Scope::~Scope() {
  current = previous_;
}

Cancellation::Cancellation(std::function<void()> poll) : poll_(std::move(poll)) {}

Cancellation* Cancellation::Current() {
  return current;
}

void Cancellation::PollIfDue() {
  if (cancelled_ || std::this_thread::get_id() != owner_ || Clock::now() < next_poll_) {
    return;
  }
  try {
    poll_();
  } catch (...) {
    reason_ = std::current_exception();
    cancelled_ = true;
  }
  next_poll_ = Clock::now() + kPollInterval;
}

void ThrowIfCancelled() {
  if (Cancellation* cancellation = current) {
    cancellation->PollIfDue();
    if (cancellation->cancelled_) {
      std::rethrow_exception(cancellation->reason_);
    }
  }
}

}  // namespace gconv
