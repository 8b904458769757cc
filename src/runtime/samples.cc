#include "runtime/samples.h"

#include <algorithm>
#include <random>

#include "base/elements.h"
#include "base/error.h"
#include "base/text.h"
#include "ir/formula.h"
#include "runtime/inputs.h"

namespace gconv::runtime {
namespace {

bool IsOnlyShape(const ir::Tensor& tensor) {
  return tensor.device && tensor.device->kind == "meta";
}

// Floats from -1 to 1, and otherwise 0 or 1, which any mask and any table of two rows accepts.
Array RandomArray(DType dtype, const Shape& shape, std::mt19937& random) {
  std::vector<double> values(ElementCount(shape));
  for (double& value : values) {
    const auto bits = static_cast<uint32_t>(random());
    value = IsFloat(dtype) ? bits * 0x1p-31 - 1 : bits % 2;
  }
  return MakeArray(dtype, shape, values);
}

}  // namespace

NamedArrays ExampleArrays(const ir::State& state,
                          std::span<const std::pair<std::string, ir::TensorId>> stored) {
  std::mt19937 random;  // NOLINT(bugprone-random-generator-seed): it must be repeatable.
  NamedArrays tensors;
  tensors.reserve(stored.size());
  for (const auto& [name, id] : stored) {
    const ir::Tensor& tensor = state.tensors[id];
    // Any other kind keeps its zeros, which are an index into a table of any size.
    const bool makes_up = IsOnlyShape(tensor) && IsFloat(tensor.dtype);
    tensors.push_back(
        {name, makes_up ? RandomArray(tensor.dtype, tensor.sizes, random) : ToArray(state, id)});
  }
  return tensors;
}

bool IsMadeUp(const ir::State& state, const ir::Example& example) {
  return std::ranges::any_of(
      example.inputs, [&](const auto& input) { return IsOnlyShape(state.tensors[input.second]); });
}

std::vector<std::optional<prim::TensorType>> SampleTypes(const ir::Function& function) {
  ir::SizeBindings chosen;
  const auto choose = [&](const ir::Dim& dim, int64_t usual) {
    const auto* formula = std::get_if<std::string>(&dim);
    if (formula == nullptr) {
      return FixedSize(dim).value_or(usual);
    }
    for (const ir::SizeSymbol& symbol : function.symbols) {
      if (formula->find(symbol.name) != std::string::npos) {
        const int64_t capped = std::min(usual, symbol.max.value_or(usual));
        chosen.emplace(symbol.name, std::max(capped, symbol.min.value_or(0)));
      }
    }
    const std::optional<int64_t> size =
        function.signature ? ir::EvaluateSize(*formula, chosen) : std::nullopt;
    const bool usable = size && *size >= 0 && *size <= kMaxElements;
    return usable ? *size : chosen.emplace(*formula, usual).first->second;
  };

  const std::vector<const ir::Value*> required = RequiredInputs(function);
  auto next = required.begin();
  std::vector<std::optional<prim::TensorType>> types;
  for (const ir::ValueId id : function.body().inputs) {
    types.emplace_back();
    if (next == required.end() || *next != &function.values[id]) {
      continue;
    }
    const ir::Type type = AsTensor((*next++)->type);
    Shape shape;
    for (const ir::Dim& dim : type.shape.value_or(std::vector<ir::Dim>())) {
      shape.push_back(choose(dim, shape.empty() ? 1 : 32));
    }
    if (type.shape && type.dtype != DType::kUndefined && CheckedElementCount(shape)) {
      types.back() = {type.dtype, std::move(shape)};
    }
  }
  return types;
}

NamedArrays RandomInputs(const ir::Function& function) {
  std::mt19937 random;  // NOLINT(bugprone-random-generator-seed): it must be repeatable.
  const std::vector<std::optional<prim::TensorType>> types = SampleTypes(function);
  NamedArrays inputs;
  for (size_t i = 0; i < types.size(); ++i) {
    const ir::ValueId id = function.body().inputs[i];
    const ir::Value& input = function.values[id];
    if (!types[i] || types[i]->dtype == DType::kString) {
      if (FindWeight(function.body(), id) != nullptr ||
          input.type.kind == ir::TypeKind::kOptional) {
        continue;
      }
      Fail(ErrorCode::kInvalidInput, "cannot make up input {}, which is {}. Give the inputs.",
           Quote(input.name), ToString(input.type));
    }
    const auto& [dtype, shape] = *types[i];
    inputs.push_back({input.name, RandomArray(dtype, shape, random)});
  }
  return inputs;
}

}  // namespace gconv::runtime
