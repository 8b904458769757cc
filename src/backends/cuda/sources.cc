#include "backends/cuda/sources.h"

#include <set>
#include <variant>

#include "backends/cuda/command.h"
#include "base/error.h"

namespace gconv::cuda {

Sources SourcesOf(const schedule::Schedule& schedule) {
  std::set<KernelSource> all;
  for (const schedule::Step& step : schedule.steps) {
    const auto list = [&](const auto& kernel) { return SourcesOf(kernel, step); };
    const Sources own = WithContext(step.label, [&] { return std::visit(list, step.kernel); });
    all.insert(own.begin(), own.end());
  }
  return {all.begin(), all.end()};
}

}  // namespace gconv::cuda
