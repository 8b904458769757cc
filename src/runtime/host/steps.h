#pragma once

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "runtime/slot.h"
#include "trace/rules/arguments.h"

// The operators that the host runs between segments: those whose data decides what runs next or
// what shape their results have, and those on random numbers, sequences and strings. To add one,
// write its factory and add a row to its table.

namespace gconv::runtime {

using RegionRunner = std::function<std::vector<Slot>(ir::GraphId, const Slots& inputs)>;

// One run of a node. A missing input throws kBadFile.
struct HostCall {
  const Slots& inputs;
  schedule::Backend& backend;
  const RegionRunner& run_region;

  bool Has(size_t index) const { return index < inputs.size() && inputs[index]; }
  const Slot& Given(size_t index) const;
  Array Input(size_t index) const { return Given(index).OnHost(backend); }
};

// It may keep state from one run to the next.
using HostStep = std::function<std::vector<Slot>(const HostCall& call)>;

// A node, as the factory of its step sees it. The step may refer to the scope and the node.
struct HostNode {
  const trace::Scope& scope;
  const ir::Node& node;
  trace::Call& attributes;  // It has no inputs.
};

using HostStepFactory = HostStep (*)(const HostNode& host);

inline constexpr size_t kAnyNumber = SIZE_MAX;
inline constexpr std::string_view kMlDomain = "ai.onnx.ml";

struct HostRow {
  std::string_view name;
  HostStepFactory make;
  size_t max_inputs;
  std::string_view domain = ir::kOnnxDomain;
};

// The factory of a step that has no attributes.
template <std::vector<Slot> (*Step)(const HostCall&)>
HostStep Plain(const HostNode&) {
  return Step;
}

using HostTable = std::initializer_list<HostRow>;

extern const HostTable kControlSteps;
extern const HostTable kFeatureSteps;
extern const HostTable kInterpretedSteps;
extern const HostTable kLinearModelSteps;
extern const HostTable kPreprocessingSteps;
extern const HostTable kRandomSteps;
extern const HostTable kSelectionSteps;
extern const HostTable kSequenceSteps;
extern const HostTable kStringSteps;
extern const HostTable kTreeSteps;

// The operator's row, or null. One that also has a rule needs its step only in some cases.
const HostRow* FindHostStep(const ir::OpName& op);

// For an operator with a row. Throws kUnsupported for an input or attribute that it does not know.
HostStep MakeHostStep(const trace::Scope& scope, const ir::Node& node);

// The steps, as the tracer sees them.
trace::HostOperators HostOperators();

}  // namespace gconv::runtime
