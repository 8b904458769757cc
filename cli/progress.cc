#include "cli/progress.h"

#include <cstdio>
#include <string>

#include <unistd.h>

namespace gconv::cli {
namespace {

// Also the delay before the first, so that quick work shows nothing.
constexpr std::chrono::milliseconds kRedrawInterval(100);
constexpr int kBarWidth = 30;
constexpr int kLineWidth = 60;

}  // namespace

ProgressLine::~ProgressLine() {
  if (shown_) {
    std::fprintf(stderr, "\r%*s\r", kLineWidth, "");
  }
}

Progress ProgressLine::Callback() {
  if (isatty(STDERR_FILENO) == 0) {
    return {};
  }
  return [this](double fraction) { Show(fraction); };
}

void ProgressLine::Show(double fraction) {
  if (Clock::now() - last_ < kRedrawInterval) {
    return;
  }
  last_ = Clock::now();
  shown_ = true;
  const std::string bar(static_cast<size_t>(fraction * kBarWidth), '=');
  std::fprintf(stderr, "\r%s [%-*s] %3.0f%%", activity_, kBarWidth, bar.c_str(), 100 * fraction);
}

}  // namespace gconv::cli
