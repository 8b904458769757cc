#include "plan/host/steps.h"

#include <algorithm>
#include <array>
#include <limits>

#include "base/elements.h"
#include "base/error.h"
#include "base/odometer.h"
#include "plan/rules/call.h"

namespace gconv::plan {
namespace {

ir::GraphId Region(const ir::Node& node, std::string_view name) {
  const ir::Datum* attribute = FindAttribute(node, name);
  if (attribute == nullptr || !attribute->Is<ir::GraphId>()) {
    Fail(ErrorCode::kUnsupported, "its {} is not a graph of its own", name);
  }
  return *attribute->As<ir::GraphId>();
}

int64_t ScalarOf(const Array& array) {
  if (ElementCount(array.shape) != 1) {
    Fail(ErrorCode::kInvalidInput, "it needs one element, not {}",
         ToString(array.dtype, array.shape));
  }
  return ToVector<int64_t>(array)[0];
}

Array FirstInput(const HostCall& call) {
  return Required(call.inputs.empty() ? std::nullopt : call.inputs[0], "input")
      .OnHost(call.backend);
}

// One element of each pass, along a new first axis. With none, the declared type gives the shape.
Array Stack(const std::vector<Array>& parts, const ir::Type& declared) {
  Shape shape = {std::ssize(parts)};
  if (parts.empty()) {
    for (const ir::Dim& dim : declared.shape.value_or(std::vector<ir::Dim>())) {
      shape.push_back(
          std::holds_alternative<int64_t>(dim) ? std::max<int64_t>(std::get<int64_t>(dim), 0) : 0);
    }
    if (!IsArithmetic(declared.dtype) || !CheckedElementCount(shape)) {
      Fail(ErrorCode::kUnsupported, "it made no pass, and its body declares no usable output type");
    }
    return {declared.dtype, shape, {}};
  }
  const Array& first = parts[0];
  shape.insert(shape.end(), first.shape.begin(), first.shape.end());
  const auto fill = [&](std::span<std::byte> bytes) {
    std::byte* next = bytes.data();
    for (const Array& part : parts) {
      if (part.dtype != first.dtype || part.shape != first.shape || !IsArithmetic(part.dtype)) {
        Fail(ErrorCode::kInvalidInput, "cannot stack {} and {} from its passes",
             ToString(first.dtype, first.shape), ToString(part.dtype, part.shape));
      }
      next = std::ranges::copy(part.data.bytes(), next).out;
    }
  };
  return {first.dtype, shape, Storage::Build(first.data.size() * parts.size(), fill)};
}

std::vector<Slot> If(const HostCall& call) {
  return call.run_region(ChooseBranch(call.node, FirstInput(call)), {});
}

// The body takes (pass, condition, carried...) and gives (condition, carried..., stacked...).
std::vector<Slot> Loop(const HostCall& call) {
  const ir::GraphId region = Region(call.node, "body");
  const ir::Graph& body = call.function.graphs[region];
  Slots state = call.inputs;
  state.resize(std::max<size_t>(state.size(), 2));
  const size_t first_stacked = state.size() - 1;
  if (body.inputs.size() != state.size() || body.results.size() < first_stacked) {
    Fail(ErrorCode::kBadFile, "its body does not match its inputs");
  }
  const auto read = [&](const Slot& slot) { return ScalarOf(slot.OnHost(call.backend)); };
  const int64_t limit = state[0] ? read(*state[0]) : std::numeric_limits<int64_t>::max();
  if (!state[1]) {
    state[1] = Slot(MakeArray<int64_t>(DType::kBool, {}, {1}));
  }

  std::vector<std::vector<Array>> stacks(body.results.size() - first_stacked);
  for (int64_t pass = 0; pass < limit && read(*state[1]) != 0; ++pass) {
    state[0] = Slot(MakeArray<int64_t>(DType::kInt64, {}, {pass}));
    for (std::optional<Slot>& slot : state) {
      slot = Required(slot, "carried value").Unfolded();
    }
    const std::vector<Slot> results = call.run_region(region, state);
    std::copy_n(results.begin(), first_stacked, state.begin() + 1);
    for (size_t i = 0; i < stacks.size(); ++i) {
      stacks[i].push_back(results[first_stacked + i].OnHost(call.backend));
    }
  }

  std::vector<Slot> outputs;
  for (size_t i = 2; i < state.size(); ++i) {
    outputs.push_back(Required(state[i], "carried value"));
  }
  for (size_t i = 0; i < stacks.size(); ++i) {
    outputs.emplace_back(Stack(stacks[i], body.results[first_stacked + i].type));
  }
  return outputs;
}

std::vector<Slot> NonZero(const HostCall& call) {
  const Array x = FirstInput(call);
  const std::vector<double> values = ToVector<double>(x);
  const int64_t count = std::ranges::count_if(values, [](double value) { return value != 0; });
  Shape indices(x.shape.size() * count);
  auto value = values.begin();
  int64_t column = 0;
  ForEachIndex(x.shape, [&](const Shape& index) {
    if (*value++ != 0) {
      for (size_t axis = 0; axis < index.size(); ++axis) {
        indices[axis * count + column] = index[axis];
      }
      ++column;
    }
  });
  return {Slot(MakeArray(DType::kInt64, {std::ssize(x.shape), count}, indices))};
}

struct Row {
  std::string_view name;
  HostStep step;
};

constexpr auto kSteps = std::to_array<Row>({{"If", If}, {"Loop", Loop}, {"NonZero", NonZero}});

}  // namespace

HostStep FindHostStep(const ir::OpName& op) {
  const auto row = std::ranges::find(kSteps, op.name, &Row::name);
  return op.domain == ir::kOnnxDomain && row != kSteps.end() ? row->step : nullptr;
}

ir::GraphId ChooseBranch(const ir::Node& node, const Array& condition) {
  return Region(node, ScalarOf(condition) != 0 ? "then_branch" : "else_branch");
}

}  // namespace gconv::plan
