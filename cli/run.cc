#include "cli/run.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <utility>
#include <vector>

namespace gconv::cli {
namespace {

class Stopwatch {
 public:
  // The milliseconds since the last lap.
  double Lap() {
    const Clock::time_point previous = std::exchange(start_, Clock::now());
    return std::chrono::duration<double, std::milli>(start_ - previous).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

struct Times {
  double load_ms = 0;
  double first_run_ms = 0;
  std::optional<double> median_ms;
};

// Listings go to standard error, which keeps standard output for the results.
SessionOptions SessionOptionsOf(const RunOptions& options) {
  SessionOptions session = options.session;
  session.capture = true;  // Nothing else in this process uses the GPU.
  if (const std::vector<std::string>& stages = options.print_ir; !stages.empty()) {
    session.print_ir = [stages](std::string_view stage, std::string_view listing) {
      if (std::ranges::count(stages, stage) > 0 || std::ranges::count(stages, "all") > 0) {
        std::fwrite(listing.data(), 1, listing.size(), stderr);
      }
    };
  }
  return session;
}

double MedianRun(Session& session, const NamedTensors& inputs, int repeat) {
  std::vector<double> times;
  Stopwatch stopwatch;
  for (int i = 0; i < repeat; ++i) {
    session.Run(inputs);
    times.push_back(stopwatch.Lap());
  }
  std::ranges::sort(times);
  return (times[times.size() / 2] + times[(times.size() - 1) / 2]) / 2;
}

void PrintJson(const Times& times) {
  std::printf(R"({"load_ms": %.3f, "first_run_ms": %.3f)", times.load_ms, times.first_run_ms);
  if (times.median_ms) {
    std::printf(R"(, "median_ms": %.3f)", *times.median_ms);
  }
  std::puts("}");
}

void PrintText(const NamedTensors& outputs, const Times& times) {
  for (const NamedTensor& output : outputs) {
    std::puts(Describe(output).c_str());
  }
  std::printf("load %.1f ms, first run %.1f ms", times.load_ms, times.first_run_ms);
  if (times.median_ms) {
    std::printf(", median %.2f ms", *times.median_ms);
  }
  std::puts("");
}

}  // namespace

bool Run(const std::string& model, const RunOptions& options) {
  if (options.trace) {
    StartTrace();
  }
  Times times;
  Stopwatch stopwatch;
  const Module module =
      options.method ? Module::Load(model).Method(*options.method) : Module::Load(model);
  Session session(module, SessionOptionsOf(options));
  times.load_ms = stopwatch.Lap();

  const NamedTensors inputs =
      options.inputs ? module.LoadInputs(*options.inputs) : module.SampleInputs();
  const NamedTensors expected =
      options.expect ? module.LoadOutputs(*options.expect) : NamedTensors();
  stopwatch.Lap();
  const NamedTensors outputs = session.Run(inputs);
  times.first_run_ms = stopwatch.Lap();
  if (options.repeat > 0) {
    times.median_ms = MedianRun(session, inputs, options.repeat);
  }

  if (options.trace) {
    SaveTrace(*options.trace);
  }
  if (options.outputs) {
    SaveOutputs(outputs, *options.outputs);
  }
  if (options.json) {
    PrintJson(times);
  } else {
    PrintText(outputs, times);
  }
  std::fflush(stdout);  // Letting go of a GPU takes a while.
  const std::vector<std::string> differences = Compare(outputs, expected);
  for (const std::string& difference : differences) {
    std::fprintf(stderr, "gconv: output %s\n", difference.c_str());
  }
  return differences.empty();
}

}  // namespace gconv::cli
