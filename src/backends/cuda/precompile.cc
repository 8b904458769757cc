#include <set>

#include "backends/cuda/command.h"
#include "backends/cuda/cuda_backend.h"
#include "backends/cuda/driver/compiler.h"
#include "backends/cuda/epilogue.h"
#include "base/error.h"
#include "base/parallel.h"
#include "base/profiler.h"
#include "base/text.h"
#include "schedule/epilogues.h"

namespace gconv::cuda {

std::vector<StoredKernel> Precompile(std::span<const schedule::Schedule> schedules,
                                     const std::string& architecture) {
  const std::optional<int> target = ParseArchitecture(architecture);
  if (!target) {
    Fail(ErrorCode::kInvalidInput, "the architecture must be like sm_90, not {}",
         Quote(architecture));
  }
  RequireTarget(*target);
  std::set<KernelSource> distinct;
  for (schedule::Schedule schedule : schedules) {
    // That leaves the arena's layout stale, which no kernel depends on.
    FuseEpilogues(schedule, TakesEpilogue);
    const Sources needed = SourcesOf(schedule) + SparesOf(schedule);
    distinct.insert(needed.begin(), needed.end());
  }
  const std::vector sources(distinct.begin(), distinct.end());
  std::vector<StoredKernel> kernels(sources.size());
  ParallelJobs(std::ssize(sources), [&](int64_t i) {
    const ProfileSpan span("nvrtc", sources[i].name);
    const std::string text = TextOf(sources[i]);
    const std::vector<char> cubin = CompileCubin(text, *target);
    kernels[i] = {KeyOf(text), architecture, Storage::Copy(std::as_bytes(std::span(cubin)))};
  });
  return kernels;
}

}  // namespace gconv::cuda
