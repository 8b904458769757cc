#include "backends/cuda/command.h"

#include <set>
#include <variant>

#include "base/error.h"

namespace gconv::cuda {
namespace {

Implementation ImplementStep(const schedule::Step& step) {
  const auto implement = [&](const auto& kernel) -> Implementation {
    if constexpr (requires { Implement(kernel, step); }) {
      return Implement(kernel, step);
    } else {
      Fail(ErrorCode::kUnsupported, "the CUDA backend has no kernel for this step");
    }
  };
  return std::visit(implement, step.kernel);
}

}  // namespace

Command Prepare(const schedule::Step& step, Resources& resources) {
  const Implementation implementation = ImplementStep(step);
  return implementation.prepare(implementation.sources, step, resources);
}

Sources SourcesOf(const schedule::Schedule& schedule) {
  std::set<KernelSource> all;
  for (const schedule::Step& step : schedule.steps) {
    const Sources own = WithContext(step.label, [&] { return ImplementStep(step).sources; });
    all.insert(own.begin(), own.end());
  }
  return {all.begin(), all.end()};
}

}  // namespace gconv::cuda
