#include "runtime/carry.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/dtype.h"
#include "base/error.h"
#include "base/text.h"
#include "runtime/inputs.h"

namespace gconv::runtime {
namespace {

std::optional<size_t> FindInput(const ir::Function& function, const std::string& name) {
  const std::vector<ir::ValueId>& ids = function.body().inputs;
  const auto found =
      std::ranges::find(ids, name, [&](ir::ValueId id) { return function.values[id].name; });
  return found != ids.end() ? std::optional<size_t>(found - ids.begin()) : std::nullopt;
}

const ir::Type& InputType(const ir::Function& function, size_t position) {
  return function.values[function.body().inputs[position]].type;
}

// The axis along which some node appends to a value.
std::optional<int64_t> AppendedAxis(const ir::Function& function, ir::ValueId id) {
  for (const ir::Node& node : function.body().nodes) {
    const auto has_at = [&](size_t i) {
      return i < node.inputs.size() && node.inputs[i] == ir::Datum(id);
    };
    const auto axis = std::ranges::find(node.attributes, "axis", &ir::Attribute::name);
    if (node.op.name == "Concat" && has_at(0) && axis != node.attributes.end() &&
        axis->value.Is<int64_t>()) {
      return *axis->value.As<int64_t>();
    }
    if ((node.op.name == "GroupQueryAttention" && (has_at(3) || has_at(4))) ||
        (node.op.name == "Attention" && node.op.domain == ir::kOnnxDomain &&
         (has_at(4) || has_at(5)))) {
      return 2;
    }
  }
  return std::nullopt;
}

// Exporters name sizes loosely, so the graph is asked first. Failing that, it is the axis that has
// another name in the result, other than the batch.
std::optional<size_t> FindLengthAxis(const ir::Function& function, size_t position,
                                     const ir::Type& result) {
  const std::vector<ir::Dim>& dims = *InputType(function, position).shape;
  const int64_t rank = std::ssize(dims);
  if (const auto axis = AppendedAxis(function, function.body().inputs[position]);
      axis && -rank <= *axis && *axis < rank) {
    const size_t index = (*axis + rank) % rank;
    return FixedSize(dims[index]) ? std::nullopt : std::optional(index);
  }
  for (size_t axis = 1; axis < dims.size() && result.shape && result.shape->size() == dims.size();
       ++axis) {
    if (!FixedSize(dims[axis]) && dims[axis] != (*result.shape)[axis]) {
      return axis;
    }
  }
  return std::nullopt;
}

// The size of an axis of that name, among the inputs that the caller gave.
std::optional<int64_t> SizeNamed(const ir::Dim& dim, const ir::Function& function,
                                 const NamedArrays& given) {
  for (const auto& [name, array] : given) {
    const std::optional<size_t> position = FindInput(function, name);
    const auto& dims = position ? InputType(function, *position).shape : std::nullopt;
    if (dims && dims->size() == array.shape.size() && std::holds_alternative<std::string>(dim)) {
      if (const auto found = std::ranges::find(*dims, dim); found != dims->end()) {
        return array.shape[found - dims->begin()];
      }
    }
  }
  return std::nullopt;
}

}  // namespace

void CheckCarryNames(const ir::Module& module, const CarryNames& names) {
  std::set<std::string> outputs;
  std::set<std::string> inputs;
  for (const ir::Function& function : module.functions) {
    if (&function == module.main() || function.signature) {
      std::ranges::copy(ResultNames(function), std::inserter(outputs, outputs.end()));
      for (const ir::ValueId id : function.body().inputs) {
        inputs.insert(function.values[id].name);
      }
    }
  }
  std::set<std::string> taken;
  for (const auto& [output, input] : names) {
    if (!outputs.contains(output) || !inputs.contains(input)) {
      const bool has_output = outputs.contains(output);
      Fail(ErrorCode::kInvalidInput,
           "cannot carry {} to {}: the model has no {} {}. Map the name of each output to that of "
           "an input.",
           Quote(output), Quote(input), has_output ? "input" : "output",
           Quote(has_output ? input : output));
    }
    if (!taken.insert(input).second) {
      Fail(ErrorCode::kInvalidInput, "two outputs are carried to input {}", Quote(input));
    }
  }
}

Carry::Carry(const ir::Function& function, const CarryNames& names) : function_(function) {
  const std::vector<std::string> results = ResultNames(function);
  for (const auto& [output, name] : names) {
    std::optional<size_t> result;
    if (const auto found = std::ranges::find(results, output); found != results.end()) {
      result = found - results.begin();
      targets_.emplace(*result, name);
    }
    const std::optional<size_t> position = FindInput(function, name);
    if (!position) {
      continue;
    }
    const ir::Type& type = InputType(function, *position);
    if (type.kind != ir::TypeKind::kTensor || !type.shape || !IsArithmetic(type.dtype)) {
      Fail(ErrorCode::kUnsupported,
           "input {} is {}, and only a tensor of numbers whose rank is declared can be carried",
           Quote(name), ToString(type));
    }
    Input& input = inputs_.emplace_back(Input{name, *position, result});
    if (result) {
      const ir::Result& declared = function.body().results[*result];
      const ir::Type& next =
          declared.type.shape ? declared.type : function.values[declared.value].type;
      if (next.dtype != DType::kUndefined && next.dtype != type.dtype) {
        Fail(ErrorCode::kInvalidInput, "cannot carry {}, which is {}, to {}, which is {}",
             Quote(output), ToString(next), Quote(name), ToString(type));
      }
      input.length_axis = FindLengthAxis(function, *position, next);
    }
  }
}

const std::string* Carry::TargetOf(size_t result) const {
  const auto found = targets_.find(result);
  return found != targets_.end() ? &found->second : nullptr;
}

NamedArrays Carry::Complete(NamedArrays given, const State& state) const {
  NamedArrays carried;
  for (const Input& input : inputs_) {
    if (std::ranges::count(given, input.name, &NamedArray::name) > 0) {
      Fail(ErrorCode::kInvalidInput,
           "input {} is carried by the session. Leave it out of the call.", Quote(input.name));
    }
    if (const auto kept = state.carried.find(input.name); kept != state.carried.end()) {
      carried.push_back({input.name, {kept->second.slot.type().dtype, kept->second.shape}});
    } else if (FindWeight(function_.body(), function_.body().inputs[input.position]) == nullptr) {
      carried.push_back({input.name, FirstValue(input, given)});
    }
  }
  std::ranges::move(carried, std::back_inserter(given));
  return given;
}

Array Carry::FirstValue(const Input& input, const NamedArrays& given) const {
  const ir::Type& type = InputType(function_, input.position);
  Shape shape;
  for (const ir::Dim& dim : *type.shape) {
    const size_t axis = shape.size();
    std::optional<int64_t> size = axis == input.length_axis ? 0 : FixedSize(dim);
    size = size ? size : SizeNamed(dim, function_, given);
    if (!size && axis == 0 && input.length_axis && !given.empty() &&
        !given[0].array.shape.empty()) {
      size = given[0].array.shape[0];  // Exporters often give each input's batch a name of its own.
    }
    if (!size && !input.length_axis) {
      Fail(ErrorCode::kInvalidInput,
           "carried input {} has no value yet, and no other input gives the size of axis {} of {}",
           Quote(input.name), axis, ToString(type));
    }
    shape.push_back(size.value_or(0));
  }
  const std::optional<int64_t> count = CheckedElementCount(shape);
  if (!count) {
    Fail(ErrorCode::kInvalidInput, "carried input {} is too large", Quote(input.name));
  }
  const auto clear = [](std::span<std::byte> bytes) { std::ranges::fill(bytes, std::byte{0}); };
  return {type.dtype, shape, Storage::Build(ByteCount(type.dtype, *count), clear)};
}

}  // namespace gconv::runtime
