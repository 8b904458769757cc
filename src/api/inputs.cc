#include "api/inputs.h"

#include <algorithm>
#include <unordered_set>

#include "api/internals.h"
#include "base/elements.h"

namespace gconv {
namespace {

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

std::optional<int64_t> FixedSize(const ir::Dim& dim) {
  const auto* size = std::get_if<int64_t>(&dim);
  return size != nullptr && *size >= 0 ? std::optional(*size) : std::nullopt;
}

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
                                                const NamedTensors& given,
                                                const ir::Guards* guards) {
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
  if (guards != nullptr) {
    guards->Check(function, SizesOf(function, bundles));
  } else if (function.signature) {
    ir::Guards(function).Check(function, SizesOf(function, bundles));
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

}  // namespace gconv
