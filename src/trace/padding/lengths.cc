// The arithmetic on lengths that keeps them linear in the slack.

#include <algorithm>
#include <initializer_list>

#include "trace/padding/padded_node.h"
#include "trace/rules/idioms.h"

namespace gconv::trace {
namespace {

bool IsOneOf(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

std::vector<int64_t> IntegersOf(Value x) {
  return ToVector<int64_t>(x.builder().Fold(x));
}

// The sign of each difference between the first two inputs, or of the only one.
std::vector<int64_t> SignsOf(Call& call) {
  const std::optional<Value> second = call.Optional(1);
  return IntegersOf(
      Apply(ElementwiseOp::kSign, {second ? call.Input(0) - *second : call.Input(0)}));
}

// Whether neither input passes the other, anywhere between the shortest and the longest.
bool KeepsOrder(PaddedNode& node) {
  return node.inputs().size() <= 2 &&
         std::ranges::equal(
             SignsOf(node.call()), SignsOf(node.shortest_call()),
             [](int64_t longest, int64_t shortest) { return longest * shortest >= 0; });
}

bool IsLinear(PaddedNode& node) {
  const OptionalValues& inputs = node.inputs();
  const auto is_length = [&](std::optional<Value> x) { return x && node.tracker().IsLength(*x); };
  const std::string_view name = node.name();
  if (IsOneOf(name, {"Add", "Concat", "Identity", "Neg", "Sub", "Sum", "Where"})) {
    return true;
  }
  if (IsOneOf(name, {"Expand", "Flatten", "Gather", "ReduceSum", "Reshape", "Slice", "Split",
                     "Squeeze", "Unsqueeze"})) {
    return std::none_of(inputs.begin() + 1, inputs.end(), is_length);
  }
  if (IsOneOf(name, {"Abs", "Max", "Min"})) {
    return KeepsOrder(node);
  }
  if (IsOneOf(name, {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"})) {
    return KeepsOrder(node) && IntegersOf(node.Run(inputs)[0]) == IntegersOf(node.RunShortest()[0]);
  }
  if (name == "Cast") {
    const DType dtype = node.Run(inputs)[0].dtype();
    return dtype == DType::kInt64 || dtype == DType::kInt32;
  }
  return name == "Mul" && std::ranges::count_if(inputs, is_length) == 1;
}

}  // namespace

std::optional<std::vector<Value>> TraceLengths(PaddedNode& node) {
  const auto is_small_constant = [&](std::optional<Value> x) {
    return !x || (x->builder().IsConstant(*x) && x->count() <= Builder::kFoldLimit &&
                  node.tracker().PaddingOf(*x).axes.empty());
  };
  if (node.op().domain != ir::kOnnxDomain ||
      (node.name() != "Shape" &&
       (!std::ranges::all_of(node.inputs(), is_small_constant) || !IsLinear(node)))) {
    return std::nullopt;
  }
  std::vector<Value> results = node.Run(node.inputs());
  const std::vector<Value> shortest = node.RunShortest();
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = node.tracker().MarkLength(results[i], shortest[i]);
  }
  return results;
}

}  // namespace gconv::trace
