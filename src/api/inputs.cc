#include "api/inputs.h"

#include <algorithm>
#include <random>
#include <unordered_set>

#include "api/internals.h"
#include "base/elements.h"
#include "ir/guards.h"
#include "ir/size_formula.h"

namespace gconv {
namespace {

std::optional<int64_t> FixedSize(const ir::Dim& dim) {
  const auto* size = std::get_if<int64_t>(&dim);
  return size != nullptr && *size >= 0 ? std::optional(*size) : std::nullopt;
}

// A Python number is passed as a tensor of rank 0.
ir::Type AsTensor(const ir::Type& type) {
  switch (type.kind) {
    case ir::TypeKind::kInt:
      return ir::TensorType(DType::kInt64, {});
    case ir::TypeKind::kFloat:
      return ir::TensorType(DType::kFloat64, {});
    case ir::TypeKind::kBool:
      return ir::TensorType(DType::kBool, {});
    default:
      return type;
  }
}

// Sizes that share a name may differ, since ONNX's exporters reuse names such as "N" loosely.
bool Fits(const Array& array, const ir::Type& type) {
  const auto fits = [](const ir::Dim& dim, int64_t size) {
    return FixedSize(dim).value_or(size) == size;
  };
  return (type.dtype == DType::kUndefined || type.dtype == array.dtype) &&
         (!type.shape || std::ranges::equal(*type.shape, array.shape, fits));
}

// A sequence's elements need only share the declared dtype, since exporters seldom get their shapes
// right.
void CheckType(const Bundle& bundle, const ir::Type& declared) {
  ir::Type type = AsTensor(bundle.optional ? declared.element[0] : declared);
  if (bundle.sequence && !bundle.tensors.empty()) {
    const DType dtype = type.element[0].dtype;
    type = {ir::TypeKind::kTensor, dtype != DType::kUndefined ? dtype : bundle.tensors[0].dtype()};
  }
  for (const Tensor& tensor : bundle.tensors) {
    if (!Fits(Internals::Of(tensor), type)) {
      Fail(ErrorCode::kInvalidInput, "{}input {} must be {}, but is {}",
           bundle.sequence ? "each element of " : "", Quote(bundle.name), ToString(type),
           ToString(tensor.dtype(), tensor.shape()));
    }
  }
}

std::vector<Shape> SizesOf(const ir::Function& function,
                           std::span<const std::optional<Bundle>> bundles) {
  std::vector<Shape> sizes(bundles.size());
  for (size_t i = 0; i < bundles.size(); ++i) {
    if (bundles[i] && bundles[i]->is_tensor()) {
      const Array& array = Internals::Of(bundles[i]->tensors[0]);
      const ir::TypeKind kind = function.values[function.body().inputs[i]].type.kind;
      sizes[i] = kind == ir::TypeKind::kInt ? ToVector<int64_t>(array) : array.shape;
    }
  }
  return sizes;
}

std::string ListRequired(const ir::Function& function) {
  std::vector<std::string> rows;
  for (const ir::Value* input : RequiredInputs(function)) {
    rows.push_back(Format("{} as {}", Quote(input->name), ToString(input->type)));
  }
  return Format("The model takes {}.", rows.empty() ? "no inputs" : Join(rows, ", "));
}

}  // namespace

std::vector<const ir::Value*> RequiredInputs(const ir::Function& function) {
  std::unordered_set<ir::ValueId> defaulted;
  for (const ir::Weight& weight : function.body().weights) {
    defaulted.insert(weight.value);
  }
  std::vector<const ir::Value*> inputs;
  for (const ir::ValueId id : function.body().inputs) {
    if (!defaulted.contains(id)) {
      inputs.push_back(&function.values[id]);
    }
  }
  return inputs;
}

std::vector<std::optional<Bundle>> MatchBundles(const ir::Function& function,
                                                const NamedTensors& given) {
  const std::vector<ir::ValueId>& ids = function.body().inputs;
  BundleReader reader(given);
  std::vector<std::optional<Bundle>> bundles;
  bundles.reserve(ids.size());
  for (const ir::ValueId id : ids) {
    bundles.push_back(reader.Take(function.values[id].name, function.values[id].type));
  }
  if (const std::optional<std::string_view> unknown = reader.Leftover()) {
    Fail(ErrorCode::kInvalidInput, "there is no input {}. {}", Quote(*unknown),
         ListRequired(function));
  }
  for (size_t i = 0; i < ids.size(); ++i) {
    if (bundles[i]) {
      CheckType(*bundles[i], function.values[ids[i]].type);
    }
  }
  for (size_t i = 0; i < ids.size(); ++i) {
    const ir::Value& declared = function.values[ids[i]];
    if (bundles[i] || FindWeight(function.body(), ids[i]) != nullptr) {
      continue;
    }
    if (declared.type.kind != ir::TypeKind::kOptional) {
      Fail(ErrorCode::kInvalidInput, "input {} is missing. {}", Quote(declared.name),
           ListRequired(function));
    }
    bundles[i] = Bundle{.name = declared.name, .optional = true, .present = false};
  }
  if (function.signature) {
    CheckGuards(function, SizesOf(function, bundles));
  }
  return bundles;
}

std::vector<std::optional<Array>> MatchInputs(const ir::Function& function,
                                              const NamedTensors& given) {
  std::vector<std::optional<Array>> arrays;
  for (const std::optional<Bundle>& bundle : MatchBundles(function, given)) {
    if (bundle && !bundle->is_tensor()) {
      Fail(ErrorCode::kUnsupported, "input {} is no tensor, and this takes only tensors",
           Quote(bundle->name));
    }
    arrays.push_back(bundle ? std::optional(Internals::Of(bundle->tensors[0])) : std::nullopt);
  }
  return arrays;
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
    const std::optional<double> size =
        function.signature ? ir::EvaluateFormula(*formula, chosen) : std::nullopt;
    const bool usable = size && *size >= 0 && *size <= static_cast<double>(kMaxElements);
    return usable ? static_cast<int64_t>(*size) : chosen.emplace(*formula, usual).first->second;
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

NamedTensors RandomInputs(const ir::Function& function) {
  std::mt19937 random;  // NOLINT(bugprone-random-generator-seed): it must be repeatable.
  const std::vector<std::optional<prim::TensorType>> types = SampleTypes(function);
  NamedTensors inputs;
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
    std::vector<double> values(ElementCount(shape));
    for (double& value : values) {
      const auto bits = static_cast<uint32_t>(random());
      value = IsFloat(dtype) ? bits * 0x1p-31 - 1 : bits % 2;
    }
    inputs.push_back({input.name, Internals::Wrap(MakeArray(dtype, shape, values))});
  }
  return inputs;
}

}  // namespace gconv
