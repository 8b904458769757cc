#include "runtime/host/steps.h"

#include <array>

#include "base/error.h"

namespace gconv::runtime {
namespace {

constexpr std::array kHostTables = {
    &kControlSteps, &kFeatureSteps,   &kInterpretedSteps, &kLinearModelSteps, &kPreprocessingSteps,
    &kRandomSteps,  &kSelectionSteps, &kSequenceSteps,    &kStringSteps,      &kTreeSteps};

}  // namespace

const Slot& HostCall::Given(size_t index) const {
  if (!Has(index)) {
    Fail(ErrorCode::kBadFile, "it lacks its input {}", index);
  }
  return *inputs[index];
}

const HostRow* FindHostStep(const ir::OpName& op) {
  for (const HostTable* table : kHostTables) {
    for (const HostRow& row : *table) {
      if (row.name == op.name && row.domain == op.domain) {
        return &row;
      }
    }
  }
  return nullptr;
}

HostStep MakeHostStep(const trace::Scope& scope, const ir::Node& node) {
  const HostRow& row = *FindHostStep(node.op);
  for (size_t i = row.max_inputs; i < node.inputs.size(); ++i) {
    if (!node.inputs[i].Is<ir::None>()) {
      Fail(ErrorCode::kUnsupported, "gconv does not support its input {}", i);
    }
  }
  prim::expr::Builder unused;
  trace::Call attributes(scope, node, {}, unused);
  HostStep step = row.make({scope, node, attributes});
  attributes.RequireAllRead();
  return step;
}

trace::HostOperators HostOperators() {
  return {
      .exists = [](const ir::OpName& op) { return FindHostStep(op) != nullptr; },
      .check = [](const trace::Scope& scope, const ir::Node& node) { MakeHostStep(scope, node); }};
}

}  // namespace gconv::runtime
