#include "backends/cuda/command.h"

#include <set>
#include <utility>
#include <variant>

#include "base/error.h"

namespace gconv::cuda {
namespace {

Sources Collect(const schedule::Schedule& schedule, Sources Implementation::* member) {
  std::set<KernelSource> all;
  for (const schedule::Step& step : schedule.steps) {
    const Sources own = WithContext(step.label, [&] { return Implement(step).*member; });
    all.insert(own.begin(), own.end());
  }
  return {all.begin(), all.end()};
}

}  // namespace

Command OrElse(std::optional<Command> first, const std::function<Command()>& rest) {
  if (!first) {
    return rest();
  }
  first->successor = rest;
  return *std::move(first);
}

Command Wrap(const Command& inner, const std::function<Command(Command)>& wrap) {
  Command outer = wrap(inner);
  outer.calls_library = inner.calls_library;
  if (inner.successor) {
    outer.successor = [next = inner.successor, wrap] { return Wrap(next(), wrap); };
  }
  return outer;
}

Implementation Implement(const schedule::Step& step) {
  const auto implement = [&](const auto& kernel) -> Implementation {
    if constexpr (requires { Implement(kernel, step); }) {
      return Implement(kernel, step);
    } else {
      Fail(ErrorCode::kUnsupported, "the CUDA backend has no kernel for this step");
    }
  };
  return std::visit(implement, step.kernel);
}

Command Prepare(const schedule::Step& step, Resources& resources) {
  const Implementation implementation = Implement(step);
  return implementation.prepare(implementation.sources, step, resources);
}

Sources SourcesOf(const schedule::Schedule& schedule) {
  return Collect(schedule, &Implementation::sources);
}

Sources SparesOf(const schedule::Schedule& schedule) {
  return Collect(schedule, &Implementation::spares);
}

}  // namespace gconv::cuda
