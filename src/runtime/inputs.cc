#include "runtime/inputs.h"

#include <algorithm>
#include <unordered_set>

#include "base/elements.h"
#include "base/error.h"
#include "base/ranges.h"
#include "base/text.h"
#include "ir/methods.h"

namespace gconv::runtime {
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
void CheckType(const NamedValue& value, const ir::Type& declared) {
  ir::Type type = AsTensor(value.optional ? declared.element[0] : declared);
  if (value.sequence && !value.tensors.empty()) {
    const DType dtype = type.element[0].dtype;
    type = {ir::TypeKind::kTensor, dtype != DType::kUndefined ? dtype : value.tensors[0].dtype};
  }
  for (const Array& tensor : value.tensors) {
    if (!Fits(tensor, type)) {
      Fail(ErrorCode::kInvalidInput, "{}input {} must be {}, but is {}",
           value.sequence ? "each element of " : "", Quote(value.name), ToString(type),
           ToString(tensor.dtype, tensor.shape));
    }
  }
}

std::vector<Shape> SizesOf(const ir::Function& function,
                           std::span<const std::optional<NamedValue>> values) {
  std::vector<Shape> sizes(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] && values[i]->is_tensor()) {
      const Array& array = values[i]->tensors[0];
      const ir::TypeKind kind = function.values[function.body().inputs[i]].type.kind;
      sizes[i] = kind == ir::TypeKind::kInt ? ToVector<int64_t>(array) : array.shape;
    }
  }
  return sizes;
}

std::string ListRequired(const ir::Function& function) {
  const auto rows = MapTo<std::string>(RequiredInputs(function), [&](const ir::Value* input) {
    return Format("{} as {}", Quote(input->name), ToString(input->type));
  });
  return Format("The model takes {}.", rows.empty() ? "no inputs" : Join(rows, ", "));
}

}  // namespace

const ir::Function& MainMethod(const ir::Module& module, const std::filesystem::path& path) {
  if (module.main() == nullptr) {
    Fail(ErrorCode::kUnsupported, "{} holds state but no graph", Escape(path.string()));
  }
  return *module.main();
}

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

std::vector<std::optional<NamedValue>> MatchValues(const ir::Function& function,
                                                   const NamedArrays& given,
                                                   const ir::Guards* guards) {
  const std::vector<ir::ValueId>& ids = function.body().inputs;
  ValueReader reader(given);
  std::vector<std::optional<NamedValue>> values;
  values.reserve(ids.size());
  for (const ir::ValueId id : ids) {
    values.push_back(reader.Take(function.values[id].name, function.values[id].type));
  }
  if (const std::optional<std::string_view> unknown = reader.Leftover()) {
    Fail(ErrorCode::kInvalidInput, "there is no input {}. {}", Quote(*unknown),
         ListRequired(function));
  }
  for (size_t i = 0; i < ids.size(); ++i) {
    if (values[i]) {
      CheckType(*values[i], function.values[ids[i]].type);
    }
  }
  for (size_t i = 0; i < ids.size(); ++i) {
    const ir::Value& declared = function.values[ids[i]];
    if (values[i] || FindWeight(function.body(), ids[i]) != nullptr) {
      continue;
    }
    if (declared.type.kind != ir::TypeKind::kOptional) {
      Fail(ErrorCode::kInvalidInput, "input {} is missing. {}", Quote(declared.name),
           ListRequired(function));
    }
    values[i] = NamedValue{.name = declared.name, .optional = true, .present = false};
  }
  if (guards != nullptr) {
    guards->Check(function, SizesOf(function, values));
  } else if (function.signature) {
    ir::Guards(function).Check(function, SizesOf(function, values));
  }
  return values;
}

size_t ChooseVariant(const ir::Module& module, std::string_view method, const NamedArrays& given) {
  std::vector<size_t> variants = ir::VariantsOf(module, method);
  std::erase_if(variants, [&](size_t i) { return ir::IsForOtherMode(module, i); });
  if (variants.size() == 1) {
    return variants[0];
  }
  std::vector<std::string> failures;
  for (const size_t position : variants) {
    try {
      MatchValues(module.functions[position], given, nullptr);
      return position;
    } catch (const Error& error) {
      failures.push_back(Format("({}) {}", failures.size() + 1, error.what()));
    }
  }
  Fail(ErrorCode::kInvalidInput,
       "no variant of {} fits the inputs. To add one, save the model with such an example too. {}",
       method, Join(failures, " "));
}

std::vector<std::optional<Array>> MatchInputs(const ir::Function& function,
                                              const NamedArrays& given) {
  std::vector<std::optional<Array>> arrays;
  for (const std::optional<NamedValue>& value : MatchValues(function, given)) {
    if (value && !value->is_tensor()) {
      Fail(ErrorCode::kUnsupported, "input {} is no tensor, and this takes only tensors",
           Quote(value->name));
    }
    arrays.push_back(value ? std::optional(value->tensors[0]) : std::nullopt);
  }
  return arrays;
}

bool IsTypedByCall(const ir::Module& module) {
  const auto is_untyped = [&](ir::ValueId input) {
    return module.main()->values[input].type.kind == ir::TypeKind::kUnknown;
  };
  const auto is_buffer = [](const ir::Entry& entry) {
    return entry.kind == ir::EntryKind::kBuffer ||
           entry.kind == ir::EntryKind::kNonPersistentBuffer;
  };
  return module.main() != nullptr && module.main()->signature &&
         std::ranges::none_of(module.state.entries, is_buffer) &&
         std::ranges::any_of(module.main()->body().inputs, is_untyped);
}

std::vector<ir::Type> TypesOfCall(const ir::Function& method, const NamedArrays& inputs) {
  std::vector<ir::Type> types;
  for (const std::optional<Array>& array : MatchInputs(method, inputs)) {
    const ir::Type& declared = method.values[method.body().inputs[types.size()]].type;
    const bool open = array && declared.kind == ir::TypeKind::kUnknown;
    types.push_back(open ? ir::TensorType(array->dtype, array->shape) : declared);
  }
  return types;
}

}  // namespace gconv::runtime
