#include "runtime/state.h"

#include <functional>
#include <string_view>

#include "base/dtype.h"
#include "base/error.h"
#include "base/profiler.h"
#include "base/text.h"
#include "prim/elementwise.h"
#include "prim/layout.h"

namespace gconv::runtime {
namespace {

using prim::expr::Value;

constexpr std::string_view kCarriedSuffix = "[carried]";

// Computes a function of one tensor where that lies, into memory of its own.
Slot Transform(const Slot& slot, schedule::Backend& backend,
               const std::function<Value(Value)>& compute) {
  const ProfileSpan span("run", "copy state");
  prim::expr::Builder builder;
  const bool is_empty = ElementCount(slot.type().shape) == 0;
  const Value result =
      compute(is_empty ? builder.Constant(slot.OnHost(backend)) : builder.Input(slot.type()));
  if (result.count() == 0) {
    return Slot(builder.Fold(result));
  }
  const schedule::Memory& input = slot.OnDevice(backend);
  schedule::Schedule schedule = schedule::MakeSchedule(builder.Finish({&result, 1}));
  return {result.type(), backend.Compile(std::move(schedule))->Run({&input, 1})[0]};
}

}  // namespace

Slot Kept::As(const Shape& wanted, schedule::Backend& backend) const {
  if (wanted == slot.type().shape && !slot.torn()) {
    return slot;
  }
  return Transform(slot, backend, [&](Value x) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      x = Pad(Slice(x, axis, 0, shape[axis]), axis, 0, wanted[axis] - shape[axis],
              ScalarLike(x, 0));
    }
    return x;
  });
}

void State::RequireWhole() const {
  for (const auto* tensors : {&buffers, &carried}) {
    for (const auto& [name, kept] : *tensors) {
      if (kept.lost()) {
        Fail(ErrorCode::kInvalidInput,
             "an earlier call failed after it had begun to write {} in place. Reset the session.",
             Quote(name));
      }
    }
  }
}

NamedArrays State::Export(schedule::Backend& backend) const {
  RequireWhole();
  NamedArrays arrays;
  for (const auto& [name, kept] : buffers) {
    arrays.push_back({name, Slot(kept.slot).Take(backend)});
  }
  for (const auto& [name, kept] : carried) {
    arrays.push_back(
        {name + std::string(kCarriedSuffix), kept.As(kept.shape, backend).Take(backend)});
  }
  return arrays;
}

State State::Import(const NamedArrays& arrays) {
  State state;
  for (const auto& [name, array] : arrays) {
    const Kept kept(Slot({array.dtype, array.shape, Storage::Copy(array.data.bytes())}));
    if (name.ends_with(kCarriedSuffix)) {
      state.carried.emplace(name.substr(0, name.size() - kCarriedSuffix.size()), kept);
    } else {
      state.buffers.emplace(name, kept);
    }
  }
  return state;
}

void State::SelectRows(const Array& rows, schedule::Backend& backend) {
  RequireWhole();
  std::map<std::string, Kept> selected;
  for (const auto& [name, kept] : carried) {
    const Slot source = kept.As(kept.slot.type().shape, backend);
    Kept taken(Transform(source, backend,
                         [&](Value x) { return Take(x, x.builder().Constant(rows), 0); }));
    taken.shape = kept.shape;
    taken.shape[0] = ElementCount(rows.shape);
    selected.emplace(name, std::move(taken));
  }
  carried = std::move(selected);
}

void State::Truncate(const std::string& name, size_t axis, int64_t size) {
  RequireWhole();
  if (Kept& kept = carried.at(name); size < kept.shape.at(axis)) {
    kept.shape[axis] = size;
    kept.slot.MarkTorn();
  }
}

}  // namespace gconv::runtime
