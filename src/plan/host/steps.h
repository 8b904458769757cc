#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "ir/function.h"
#include "plan/slot.h"

// The operators that the host drives between segments, because their data decides what runs next
// or what shape their results have.

namespace gconv::plan {

using Slots = std::vector<std::optional<Slot>>;

struct HostCall {
  const ir::Function& function;
  const ir::Node& node;
  Slots inputs;
  Backend& backend;
  std::function<std::vector<Slot>(ir::GraphId, const Slots& inputs)> run_region;
};

using HostStep = std::vector<Slot> (*)(const HostCall& call);

// The operator's step, or null.
HostStep FindHostStep(const ir::OpName& op);

// The region of an If node that `condition` selects.
ir::GraphId ChooseBranch(const ir::Node& node, const Array& condition);

}  // namespace gconv::plan
