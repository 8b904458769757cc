#include "trace/containers.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/elements.h"
#include "prim/elementwise.h"
#include "prim/layout.h"

namespace gconv::trace {
namespace {

// Each part costs memory in planning, even if it is empty.
constexpr int64_t kMaxParts = int64_t{1} << 22;

Traced MakeSequence(std::vector<Value> elements) {
  return std::make_shared<const std::vector<Value>>(std::move(elements));
}

std::optional<Traced> First(Call& call, const TracedInputs& inputs) {
  call.Optional(0);
  return inputs.empty() ? std::nullopt : inputs[0];
}

// The host deals with any other kind of input, if only to report it.
const std::vector<Value>& ElementsOfFirst(const TracedInputs& inputs) {
  if (inputs.empty() || !inputs[0] || !std::holds_alternative<TracedSequence>(*inputs[0])) {
    throw NeedsHost{};
  }
  return *std::get<TracedSequence>(*inputs[0]);
}

Traced Identity(Call& call, const TracedInputs& inputs) {
  return Required(First(call, inputs), "input");
}

Traced Optional(Call& call, const TracedInputs& inputs) {
  call.Ignore("type");
  return First(call, inputs).value_or(EmptyOptional{});
}

Traced OptionalGetElement(Call& call, const TracedInputs& inputs) {
  Traced element = Identity(call, inputs);
  if (std::holds_alternative<EmptyOptional>(element)) {
    Fail(ErrorCode::kInvalidInput, "its optional is empty");
  }
  return element;
}

Traced OptionalHasElement(Call& call, const TracedInputs& inputs) {
  const std::optional<Traced> input = First(call, inputs);
  const bool present = input && !std::holds_alternative<EmptyOptional>(*input);
  return Scalar(call.builder(), DType::kBool, present ? 1 : 0);
}

Traced SequenceEmpty(Call& call, const TracedInputs&) {
  call.Ignore("dtype");
  return MakeSequence({});
}

Traced SequenceConstruct(Call& call, const TracedInputs&) {
  std::vector<Value> elements = call.Inputs();
  for (const Value element : elements) {
    if (element.dtype() != elements[0].dtype()) {
      Fail(ErrorCode::kInvalidInput, "one sequence cannot hold both {} and {}",
           ToString(elements[0]), ToString(element));
    }
  }
  return MakeSequence(std::move(elements));
}

Traced SequenceLength(Call& call, const TracedInputs& inputs) {
  return Integer(call.builder(), std::ssize(ElementsOfFirst(inputs)));
}

Traced SequenceAt(Call& call, const TracedInputs& inputs) {
  const std::vector<Value>& elements = ElementsOfFirst(inputs);
  if (!call.builder().IsConstant(call.Input(1)) || call.Input(1).count() != 1) {
    throw NeedsHost{};
  }
  return elements[SequencePosition(call.KnownInts(1)[0], elements.size())];
}

Shape PartSizes(Call& call, int64_t extent) {
  const std::optional<Value> split = call.Optional(1);
  if (split && split->rank() > 0) {
    return call.KnownInts(1);
  }
  const int64_t size = split ? call.KnownInts(1)[0] : 1;
  if (size < 1) {
    Fail(ErrorCode::kInvalidInput, "cannot split an axis into parts of {}", size);
  }
  if (extent / size > kMaxParts) {
    Fail(ErrorCode::kUnsupported, "gconv splits a tensor into at most {} parts", kMaxParts);
  }
  Shape sizes(extent / size, size);
  if (extent % size != 0) {
    sizes.push_back(extent % size);
  }
  return sizes;
}

Traced SplitToSequence(Call& call, const TracedInputs&) {
  const Value x = call.Input(0);
  const size_t axis = Axis(call.Int("axis", 0), x.rank());
  const bool keeps_axis = call.Flag("keepdims", true) || call.Optional(1);
  Shape squeezed = x.shape();
  squeezed.erase(squeezed.begin() + static_cast<int64_t>(axis));
  std::vector<Value> parts;
  int64_t start = 0;
  for (const int64_t size : PartSizes(call, x.shape()[axis])) {
    const Value part = Slice(x, axis, start, size);
    parts.push_back(keeps_axis ? part : Reshape(part, squeezed));
    start += size;
  }
  if (start != x.shape()[axis]) {
    Fail(ErrorCode::kInvalidInput, "its parts cover {} of an axis of {}", start, x.shape()[axis]);
  }
  return MakeSequence(std::move(parts));
}

Traced ConcatFromSequence(Call& call, const TracedInputs& inputs) {
  std::vector<Value> parts = ElementsOfFirst(inputs);
  if (parts.empty() || parts[0].dtype() == DType::kString) {
    throw NeedsHost{};
  }
  if (call.Flag("new_axis")) {
    for (Value& part : parts) {
      Shape shape = part.shape();
      const size_t axis = Axis(call.Int("axis"), shape.size() + 1);
      shape.insert(shape.begin() + static_cast<int64_t>(axis), 1);
      part = Reshape(part, shape);
    }
  }
  return prim::expr::Concat(parts, Axis(call.Int("axis"), parts[0].rank()));
}

struct Row {
  std::string_view name;
  ContainerRule rule;
};

constexpr auto kContainerRules = std::to_array<Row>({
    {"ConcatFromSequence", ConcatFromSequence},
    {"Identity", Identity},
    {"Optional", Optional},
    {"OptionalGetElement", OptionalGetElement},
    {"OptionalHasElement", OptionalHasElement},
    {"SequenceAt", SequenceAt},
    {"SequenceConstruct", SequenceConstruct},
    {"SequenceEmpty", SequenceEmpty},
    {"SequenceLength", SequenceLength},
    {"SplitToSequence", SplitToSequence},
});

}  // namespace

ContainerRule FindContainerRule(const ir::OpName& op) {
  const auto row = std::ranges::find(kContainerRules, op.name, &Row::name);
  return op.domain == ir::kOnnxDomain && row != kContainerRules.end() ? row->rule : nullptr;
}

void FailOnKind(ValueKind needed, ValueKind found) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"a tensor", "a sequence", "an empty optional"});
  Fail(ErrorCode::kInvalidInput, "it needs {}, not {}", kNames[static_cast<size_t>(needed)],
       kNames[static_cast<size_t>(found)]);
}

Value AsTensor(const Traced& value) {
  if (const auto* tensor = std::get_if<Value>(&value)) {
    return *tensor;
  }
  const bool empty = std::holds_alternative<EmptyOptional>(value);
  FailOnKind(ValueKind::kTensor, empty ? ValueKind::kNothing : ValueKind::kSequence);
}

size_t SequencePosition(int64_t position, size_t length) {
  const auto count = static_cast<int64_t>(length);
  if (position < -count || position >= count) {
    Fail(ErrorCode::kInvalidInput, "position {} is out of range for a sequence of {}", position,
         length);
  }
  return position < 0 ? position + count : position;
}

}  // namespace gconv::trace
