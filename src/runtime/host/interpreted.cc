// Operators whose rules the host applies to the elements at hand, with no plan: those that move or
// compare strings, and a Slice whose bounds change with each iteration of a loop.

#include <utility>

#include "base/ranges.h"
#include "runtime/host/arrays.h"
#include "runtime/host/steps.h"
#include "trace/rules/rules.h"

namespace gconv::runtime {
namespace {

std::vector<Slot> Interpret(const trace::Scope& scope, const ir::Node& node, const HostCall& call) {
  std::vector<Array> given;
  given.reserve(call.inputs.size());
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    given.push_back(call.Has(i) ? call.Input(i) : Array());
  }
  const StringDictionary dictionary(given);
  prim::expr::Builder builder;
  builder.SetLabel("on the host");
  std::vector<std::optional<trace::Value>> inputs(given.size());
  for (size_t i = 0; i < given.size(); ++i) {
    if (call.Has(i)) {
      inputs[i] = builder.Constant(dictionary.Encode(given[i]));
    }
  }
  trace::Call traced(scope, node, std::move(inputs), builder);
  const trace::Results results = trace::FindRule(node.op)(traced);
  traced.RequireAllRead();
  return MapTo<Slot>(results.values(), [&](trace::Value result) {
    return Slot(dictionary.Decode(builder.Fold(result)));
  });
}

HostStep Interpreted(const HostNode& host) {
  for (const ir::Attribute& attribute : host.node.attributes) {
    host.attributes.Ignore(attribute.name);  // They are the rule's to read.
  }
  return [&scope = host.scope, &node = host.node](const HostCall& call) {
    return Interpret(scope, node, call);
  };
}

}  // namespace

const HostTable kInterpretedSteps = {
    {"Concat", Interpreted, kAnyNumber}, {"Equal", Interpreted, 2},
    {"Expand", Interpreted, 2},          {"Flatten", Interpreted, 1},
    {"Gather", Interpreted, 2},          {"GatherElements", Interpreted, 2},
    {"GatherND", Interpreted, 2},        {"Reshape", Interpreted, 2},
    {"Slice", Interpreted, 5},           {"Split", Interpreted, 2},
    {"Squeeze", Interpreted, 2},         {"Tile", Interpreted, 2},
    {"Transpose", Interpreted, 1},       {"Unsqueeze", Interpreted, 2},
    {"Where", Interpreted, 3},
};

}  // namespace gconv::runtime
