// Shares out attention among the threads: by rows if there are many, and by keys if there are few.

#include <algorithm>
#include <numeric>
#include <vector>

#include "backends/cpu/attention_job.h"
#include "backends/cpu/task.h"
#include "base/cancellation.h"
#include "base/parallel.h"

namespace gconv::cpu {
namespace {

int64_t CountGroups(const schedule::Step& step) {
  return step.inputs[1].shape[0] * step.inputs[1].shape[1];
}

int64_t RowsPerGroup(const schedule::Step& step) {
  return ElementCount(step.output.shape) / step.output.shape[3] / CountGroups(step);
}

// Into how many parts each group must be cut to balance the threads.
int64_t EvenCuts(int64_t groups) {
  return ThreadCount() / std::gcd<int64_t>(ThreadCount(), groups);
}

void AttendByRows(const schedule::Step& step, Addresses inputs, std::byte* output) {
  const int64_t groups = CountGroups(step);
  const int64_t rows = RowsPerGroup(step);
  const int64_t even = EvenCuts(groups);
  const int64_t cuts = CeilDiv(CeilDiv(rows, AttentionJob::kMaxRows), even) * even;
  const int64_t share = CeilDiv(CeilDiv(rows, cuts), kTileRows) * kTileRows;
  const int64_t shares = CeilDiv(rows, share);
  const auto run = [&](int64_t group, int64_t part) {
    AttentionJob(step, inputs, output, group)
        .Run({part * share, std::min((part + 1) * share, rows)});
  };
  const ThreadLimit limit(groups * rows * step.inputs[1].shape[2] < 2 * kElementsPerThread ? 1 : 0);
  // The last queries see the most keys, so they go first.
  const auto job = [&](int64_t number) { run(number % groups, shares - 1 - number / groups); };
  ParallelJobs(groups * shares, std::ref(job));
}

// Each thread takes a part of the keys, as in Flash-Decoding, and the parts are then merged.
class AttendByKeys {
 public:
  explicit AttendByKeys(const schedule::Step& step)
      : step_(step), rows_{0, RowsPerGroup(step)}, width_(step.output.shape[3]) {}

  void operator()(Addresses inputs, std::byte* output) {
    const int64_t groups = CountGroups(step_);
    const int64_t longest = AttentionJob(step_, inputs, output, 0).LongestOf(rows_);
    const ThreadLimit limit(groups * longest * width_ < kElementsPerThread ? 1 : 0);
    const int64_t parts = EvenCuts(groups);
    softmaxes_.resize(groups * parts * rows_.size());
    sums_.resize(softmaxes_.size() * width_);
    const auto run = [&](int64_t begin, int64_t end) {
      for (int64_t number = begin; number < end; ++number) {
        ThrowIfCancelled();
        AttentionJob job(step_, inputs, output, number / parts);
        const int64_t keys = job.LongestOf(rows_);
        const int64_t part = number % parts;
        job.RunPart(rows_, {keys * part / parts, keys * (part + 1) / parts}, PartialOf(number));
      }
    };
    ParallelFor(groups * parts, 1, std::ref(run));
    for (int64_t group = 0; group < groups; ++group) {
      for (int64_t part = 1; part < parts; ++part) {
        Merge(PartialOf(group * parts + part), PartialOf(group * parts));
      }
      AttentionJob(step_, inputs, output, group).Finish(rows_, PartialOf(group * parts));
    }
  }

 private:
  AttentionJob::Partial PartialOf(int64_t number) {
    return {&softmaxes_[number * rows_.size()], &sums_[number * rows_.size() * width_]};
  }

  void Merge(AttentionJob::Partial part, AttentionJob::Partial whole) const {
    for (int64_t row = 0; row < rows_.size(); ++row) {
      MergeSoftmax(part.softmaxes[row], part.sums + row * width_, width_, whole.softmaxes[row],
                   whole.sums + row * width_);
    }
  }

  const schedule::Step& step_;
  Interval rows_;
  int64_t width_;
  std::vector<OnlineSoftmax> softmaxes_;
  std::vector<float> sums_;
};

}  // namespace

Task MakeAttention(const schedule::Step& step) {
  if (AttentionJob::UnpackedKernel(step) != nullptr) {
    return AttendByKeys(step);
  }
  return [&step](Addresses inputs, std::byte* output) { AttendByRows(step, inputs, output); };
}

}  // namespace gconv::cpu
