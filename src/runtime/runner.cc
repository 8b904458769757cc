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

Runner::Runner(Runnable runnable, std::unique_ptr<schedule::Backend> backend, IrPrinter print_ir)
    : runnable_(std::move(runnable)),
      method_(*runnable_.source->main()),
      guards_(method_.signature ? std::optional(ir::Guards(method_)) : std::nullopt),
      output_names_(ResultNames(method_)),
      backend_(std::move(backend)),
      program_({runnable_.lowered, {HostOperators(), runnable_.definitions}}, *backend_,
               std::move(print_ir)),
      state_(runnable_.lowered->main()->body().inputs.size()) {
  RequireDistinctNames(method_);
}

NamedArrays Runner::Run(const NamedArrays& inputs, DeviceExchange* exchange) {
  // They outlive the results' collection, so that a result which is an input is seen to be shared.
  const Slots slots = Bind(inputs, exchange);
  NamedArrays outputs = Collect(program_.Run(slots), exchange);
  if (exchange != nullptr) {
    exchange->Synchronize();
  }
  return outputs;
}

void Runner::DryRun(const NamedArrays& inputs) {
  const std::vector<Slot> results = program_.Run(Bind(inputs, nullptr));
  for (size_t i = 0; i < runnable_.written.size(); ++i) {
    state_[runnable_.written[i]] = results[output_names_.size() + i].Unfolded();
  }
}

void Runner::CopyBuffersTo(Buffers& buffers) {
  for (size_t i = 0; i < state_.size(); ++i) {
    if (state_[i]) {
      buffers.insert_or_assign(BufferName(i), Take(*state_[i], nullptr));
    }
  }
}

void Runner::RestoreBuffers(const Buffers& buffers) {
  for (const size_t position : runnable_.written) {
    if (position < method_.body().inputs.size()) {
      continue;  // It is one of the caller's inputs.
    }
    if (const auto found = buffers.find(BufferName(position)); found != buffers.end()) {
      state_[position] = Slot(found->second).Detached(*backend_);
    }
  }
}

Slots Runner::Bind(const NamedArrays& inputs, DeviceExchange* exchange) {
  const std::vector<std::optional<NamedValue>> values =
      MatchValues(method_, inputs, guards_ ? &*guards_ : nullptr);
  Slots slots = state_;
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i]) {
      slots[i] = ToSlot(*values[i], exchange);
    }
  }
  return slots;
}

// Each result shares its bytes with nothing, so that Python may hand them on as writable. Nor
// does a buffer keep those of an input, which may be borrowed.
NamedArrays Runner::Collect(std::vector<Slot> results, DeviceExchange* exchange) {
  NamedArrays outputs;
  for (size_t i = 0; i < output_names_.size(); ++i) {
    Flatten(Output(i, std::move(results[i]), exchange), outputs);
  }
  const std::vector<ir::ValueId>& inputs = method_.body().inputs;
  for (size_t i = 0; i < runnable_.written.size(); ++i) {
    Slot& result = results[output_names_.size() + i];
    const prim::TensorType type = result.type();
    const int64_t count = ElementCount(type.shape);
    if (const size_t position = runnable_.written[i]; position < inputs.size()) {
      outputs.push_back({method_.values[inputs[position]].name, Take(std::move(result), exchange)});
    } else if (exchange != nullptr && count > 0) {
      state_[position] = Slot(type, exchange->Unshare(TakeMemory(std::move(result), *backend_),
                                                      ByteCount(type.dtype, count)));
    } else {
      state_[position] = result.Detached(*backend_);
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
                      .sequence = result.kind() == Slot::Kind::kSequence};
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
    return std::move(result).Take(*backend_);
  }
  prim::TensorType type = result.type();
  return exchange->Export(std::move(type), TakeMemory(std::move(result), *backend_));
}

const std::string& Runner::BufferName(size_t position) const {
  const ir::Graph& body = runnable_.lowered->main()->body();
  return runnable_.lowered->state.entries[FindWeight(body, body.inputs[position])->entry].name;
}

}  // namespace gconv::runtime
