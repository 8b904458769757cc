#include "runtime/runner.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "runtime/inputs.h"

namespace gconv::runtime {
namespace {

Slot ToSlot(const NamedValue& input, DeviceExchange* exchange) {
  const auto convert = [&](const Array& array) {
    schedule::Memory memory;
    if (exchange != nullptr && ElementCount(array.shape) > 0) {
      memory = WithContext([&] { return Format("input {}", Quote(input.name)); },
                           [&] { return exchange->Import(array); });
    }
    return memory != nullptr ? Slot({array.dtype, array.shape}, std::move(memory)) : Slot(array);
  };
  if (!input.sequence) {
    return input.present ? convert(input.tensors[0]) : Slot::Nothing();
  }
  std::vector<Slot> elements;
  std::ranges::transform(input.tensors, std::back_inserter(elements), convert);
  return Slot::Sequence(std::move(elements));
}

// The slot is dropped first, so that it does not count as an owner of the memory.
schedule::Memory TakeMemory(Slot&& slot, schedule::Backend& backend) {
  return Slot(std::move(slot)).OnDevice(backend);
}

}  // namespace

Runner::Runner(Runnable runnable, schedule::Backend& backend, const CarryNames& carry,
               IrPrinter print_ir)
    : runnable_(std::move(runnable)),
      method_(*runnable_.source->main()),
      guards_(method_.signature ? std::optional(ir::Guards(method_)) : std::nullopt),
      output_names_(ResultNames(method_)),
      backend_(backend),
      carry_(method_, carry),
      growth_(method_, carry_),
      program_({runnable_.lowered, {HostOperators(), runnable_.definitions}}, backend,
               std::move(print_ir), Donations()) {
  RequireDistinctNames(method_);
}

NamedArrays Runner::Run(const NamedArrays& inputs, State& state, DeviceExchange* exchange) {
  state.RequireWhole();
  // They outlive the results' collection, so that a result which is an input is seen to be shared.
  const Slots given = Bind(carry_.Complete(inputs, state), state, exchange);
  Slots slots = given;
  const int64_t length = growth_.Length(state).value_or(0);
  const std::optional<Padding> padding = growth_.ChoosePadding(given, state);
  auto padded = padding ? RunPadded(slots, *padding, state) : std::nullopt;
  const bool was_padded = padded.has_value();
  std::vector<Slot> results = was_padded ? *std::move(padded) : RunExactly(slots, state);
  Keep(results, state, exchange);
  for (const Carry::Input& input : carry_.inputs()) {
    if (was_padded && input.length_axis) {
      state.carried.at(input.name).shape[*input.length_axis] = length + padding->room;
    }
  }
  growth_.Observe(given, growth_.Length(state).value_or(0) - length);
  NamedArrays outputs = Collect(std::move(results), exchange);
  if (exchange != nullptr) {
    exchange->Synchronize();
  }
  return outputs;
}

void Runner::DryRun(const NamedArrays& inputs, State& state) {
  const std::vector<Slot> results = program_.Run(Bind(inputs, state, nullptr));
  for (size_t i = 0; i < runnable_.written.size(); ++i) {
    if (const size_t position = runnable_.written[i]; position >= method_.body().inputs.size()) {
      state.buffers.insert_or_assign(BufferName(position),
                                     Kept(results[output_names_.size() + i].Unfolded()));
    }
  }
}

std::vector<prim::Donation> Runner::Donations() const {
  std::vector<prim::Donation> donations;
  for (const Carry::Input& input : carry_.inputs()) {
    if (input.result) {
      donations.push_back({input.position, *input.result});
    }
  }
  for (size_t i = 0; i < runnable_.written.size(); ++i) {
    if (runnable_.written[i] >= method_.body().inputs.size()) {
      donations.push_back({runnable_.written[i], output_names_.size() + i});
    }
  }
  return donations;
}

// The carried inputs that the state has are only described so far.
Slots Runner::Bind(const NamedArrays& inputs, const State& state, DeviceExchange* exchange) {
  const std::vector<std::optional<NamedValue>> values =
      MatchValues(method_, inputs, guards_ ? &*guards_ : nullptr);
  Slots slots(runnable_.lowered->main()->body().inputs.size());
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i]) {
      slots[i] = ToSlot(*values[i], exchange);
    }
  }
  for (size_t i = values.size(); i < slots.size(); ++i) {
    if (const auto kept = state.buffers.find(BufferName(i)); kept != state.buffers.end()) {
      slots[i] = kept->second.slot;
    }
  }
  return slots;
}

std::optional<std::vector<Slot>> Runner::RunPadded(Slots& slots, const Padding& padding,
                                                   State& state) {
  Slots padded = slots;
  for (const Carry::Input& input : carry_.inputs()) {
    const auto kept = state.carried.find(input.name);
    if (kept != state.carried.end() && !input.length_axis) {
      padded[input.position] = kept->second.As(kept->second.shape, backend_);
    }
  }
  for (const auto [position, axis, is_cache] : padding.inputs) {
    prim::TensorType type = slots[position]->type();
    type.shape[axis] = padding.capacity;
    padded[position] =
        is_cache ? Slot(type, nullptr)
                 : Slot(PaddedWithZeros(slots[position]->OnHost(backend_), axis, padding.capacity));
  }
  if (!program_.CanRunPadded(padded, padding)) {
    return std::nullopt;
  }
  for (const Carry::Input& input : carry_.inputs()) {
    if (input.length_axis) {
      Kept& kept = state.carried.at(input.name);
      kept.slot = kept.As(padded[input.position]->type().shape, backend_);
      padded[input.position] = kept.slot;
    }
  }
  for (const auto [position, axis, is_cache] : padding.inputs) {
    if (!is_cache) {
      if (auto last = last_padded_.extract(position)) {
        padded[position]->UploadOver(std::move(last.mapped()), backend_);
      }
      last_padded_.emplace(position, *padded[position]);
    }
  }
  slots = std::move(padded);
  const int64_t slack = padding.capacity - padding.room - *growth_.Length(state);
  return program_.RunPadded(slots, padding, slack);
}

std::vector<Slot> Runner::RunExactly(Slots& slots, const State& state) {
  for (const Carry::Input& input : carry_.inputs()) {
    if (const auto kept = state.carried.find(input.name); kept != state.carried.end()) {
      slots[input.position] = kept->second.As(kept->second.shape, backend_);
    }
  }
  return program_.Run(slots);
}

// What is kept shares its bytes with nothing, since it may be written in place, and since those of
// an input may be borrowed. Nothing is kept unless all is.
void Runner::Keep(std::vector<Slot>& results, State& state, DeviceExchange* exchange) {
  State next;
  const auto keep = [&](auto tensors, const std::string& name, Slot& result) {
    const auto before = (state.*tensors).find(name);
    const prim::TensorType type = result.type();
    const int64_t size = ByteCount(type.dtype, ElementCount(type.shape));
    Slot kept = std::move(result);
    if (before == (state.*tensors).end() || !kept.SharesMemoryWith(before->second.slot)) {
      kept = exchange != nullptr && size > 0
                 ? Slot(type, exchange->Unshare(TakeMemory(std::move(kept), backend_), size))
                 : std::move(kept).Unshared(backend_);
    }
    (next.*tensors).emplace(name, std::move(kept));
  };
  for (size_t i = 0; i < output_names_.size(); ++i) {
    if (const std::string* target = carry_.TargetOf(i)) {
      keep(&State::carried, *target, results[i]);
    }
  }
  for (size_t i = 0; i < runnable_.written.size(); ++i) {
    if (const size_t position = runnable_.written[i]; position >= method_.body().inputs.size()) {
      keep(&State::buffers, BufferName(position), results[output_names_.size() + i]);
    }
  }
  next.buffers.merge(state.buffers);
  next.carried.merge(state.carried);
  state = std::move(next);
}

// Each result shares its bytes with nothing, so that Python may hand them on as writable.
NamedArrays Runner::Collect(std::vector<Slot> results, DeviceExchange* exchange) {
  NamedArrays outputs;
  for (size_t i = 0; i < output_names_.size(); ++i) {
    if (carry_.TargetOf(i) == nullptr) {
      Flatten(Output(i, std::move(results[i]), exchange), outputs);
    }
  }
  const std::vector<ir::ValueId>& inputs = method_.body().inputs;
  for (size_t i = 0; i < runnable_.written.size(); ++i) {
    if (const size_t position = runnable_.written[i]; position < inputs.size()) {
      outputs.push_back({method_.values[inputs[position]].name,
                         Take(std::move(results[output_names_.size() + i]), exchange)});
    }
  }
  return outputs;
}

NamedValue Runner::Output(size_t position, Slot result, DeviceExchange* exchange) {
  const bool present = result.kind() != Slot::Kind::kNothing;
  const ir::TypeKind declared = method_.body().results[position].type.kind;
  NamedValue value = {.name = output_names_[position],
                      .optional = !present || declared == ir::TypeKind::kOptional,
                      .present = present,
                      .sequence = result.kind() == Slot::Kind::kSequence,
                      .maps = IsSequenceOfMaps(method_.body().results[position].type)};
  if (value.sequence) {
    for (size_t i = 0; i < result.length(); ++i) {
      value.tensors.push_back(Take(result.Element(i), exchange));
    }
  } else if (present) {
    value.tensors.push_back(Take(std::move(result), exchange));
  }
  return value;
}

Array Runner::Take(Slot result, DeviceExchange* exchange) {
  if (exchange == nullptr || result.type().dtype == DType::kString) {
    return std::move(result).Take(backend_);
  }
  prim::TensorType type = result.type();
  return exchange->Export(std::move(type), TakeMemory(std::move(result), backend_));
}

const std::string& Runner::BufferName(size_t position) const {
  const ir::Graph& body = runnable_.lowered->main()->body();
  return runnable_.lowered->state.entries[FindWeight(body, body.inputs[position])->entry].name;
}

}  // namespace gconv::runtime
