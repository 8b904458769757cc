// Operators on sequences whose length, or a position in which, is known only when they run. All but
// ConcatFromSequence leave the elements where they are, on the host or the device.

#include <utility>

#include "base/elements.h"
#include "base/ranges.h"
#include "runtime/host/arrays.h"
#include "runtime/host/steps.h"
#include "trace/containers.h"

namespace gconv::runtime {
namespace {

std::vector<Slot> SequenceLength(const HostCall& call) {
  const auto length = static_cast<int64_t>(call.Given(0).length());
  return {Slot(MakeArray<int64_t>(DType::kInt64, {}, {length}))};
}

std::vector<Slot> SequenceAt(const HostCall& call) {
  const Slot& sequence = call.Given(0);
  return {sequence.Element(
      trace::SequencePosition(trace::OneInteger(call.Input(1)), sequence.length()))};
}

std::vector<Slot> SequenceInsert(const HostCall& call) {
  const Slot& sequence = call.Given(0);
  const Slot& element = call.Given(1);
  const size_t length = sequence.length();
  if (length > 0 && sequence.Element(0).type().dtype != element.type().dtype) {
    Fail(ErrorCode::kInvalidInput, "one sequence cannot hold both {} and {}",
         DTypeName(sequence.Element(0).type().dtype), DTypeName(element.type().dtype));
  }
  const int64_t position =
      call.Has(2) ? trace::OneInteger(call.Input(2)) : static_cast<int64_t>(length);
  if (std::cmp_equal(position, length)) {
    return {sequence.Appended(element)};
  }
  std::vector<Slot> elements = sequence.Elements();
  elements.insert(
      elements.begin() + static_cast<int64_t>(trace::SequencePosition(position, length)), element);
  return {Slot::Sequence(std::move(elements))};
}

std::vector<Slot> SequenceErase(const HostCall& call) {
  std::vector<Slot> elements = call.Given(0).Elements();
  const int64_t position = call.Has(1) ? trace::OneInteger(call.Input(1)) : -1;
  elements.erase(elements.begin() +
                 static_cast<int64_t>(trace::SequencePosition(position, elements.size())));
  return {Slot::Sequence(std::move(elements))};
}

HostStep ConcatFromSequence(const HostNode& host) {
  const int64_t axis = host.attributes.Int("axis");
  const bool new_axis = host.attributes.Flag("new_axis");
  return [axis, new_axis](const HostCall& call) -> std::vector<Slot> {
    auto parts = MapTo<Array>(call.Given(0).Elements(),
                              [&](const Slot& element) { return element.OnHost(call.backend); });
    if (parts.empty()) {
      Fail(ErrorCode::kInvalidInput, "its sequence is empty, so the result has no shape");
    }
    return {Slot(new_axis ? Stack(std::move(parts), axis) : Concatenate(parts, axis))};
  };
}

}  // namespace

const HostTable kSequenceSteps = {
    {"ConcatFromSequence", ConcatFromSequence, 1}, {"SequenceAt", Plain<SequenceAt>, 2},
    {"SequenceErase", Plain<SequenceErase>, 2},    {"SequenceInsert", Plain<SequenceInsert>, 3},
    {"SequenceLength", Plain<SequenceLength>, 1},
};

}  // namespace gconv::runtime
