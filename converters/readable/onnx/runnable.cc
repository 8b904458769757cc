// Predicts which ONNX nodes raise when the generated code runs. The helpers, with their attributes
// and modes, are read from the support code. Their other limits are repeated here.

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "base/dtype.h"
#include "base/format.h"
#include "base/text.h"
#include "converters/readable/file/weights_file.h"
#include "converters/readable/onnx/names.h"
#include "converters/readable/onnx/printer.h"
#include "converters/readable/onnx/support.h"

namespace gconv::readable::onnx {
namespace {

using Reason = std::optional<std::string>;

// A node, and what is recorded about its arguments.
struct Call {
  const ir::State& state;
  const ir::Function& function;
  const ir::Node& node;

  const ir::ValueId* Input(size_t i) const {
    return i < node.inputs.size() ? node.inputs[i].As<ir::ValueId>() : nullptr;
  }

  const ir::Tensor* Stored(size_t i) const {
    for (const ir::Graph& graph : function.graphs) {
      if (const ir::Weight* weight = Input(i) ? FindWeight(graph, *Input(i)) : nullptr) {
        return &state.tensors[state.entries[weight->entry].tensor];
      }
    }
    return nullptr;
  }

  ir::Type Type(size_t i) const {
    if (const ir::Tensor* stored = Stored(i)) {
      return ir::TensorType(stored->dtype, stored->sizes);
    }
    return Input(i) != nullptr ? function.values[*Input(i)].type : ir::Type();
  }

  // Zero if it is not recorded.
  size_t Rank(size_t i) const { return Type(i).shape.value_or(std::vector<ir::Dim>()).size(); }

  // Whether an input is for whoever calls the model to choose.
  bool IsFree(size_t i) const {
    return function.role == ir::Role::kMethod && Input(i) != nullptr && Stored(i) == nullptr &&
           std::ranges::count(function.body().inputs, *Input(i)) > 0;
  }

  template <typename T>
  T Attribute(std::string_view name) const {
    const ir::Datum* value = FindAttribute(node, name);
    return value != nullptr && value->Is<T>() ? *value->As<T>() : T();
  }

  std::string Mode(std::string_view name = "mode") const { return Attribute<std::string>(name); }
};

bool HasManyAxes(const Call& call) {
  return call.Rank(0) > 5 || call.Attribute<ir::Collection>("kernel_shape").items.size() > 3;
}

struct Limit {
  std::string_view ending;  // Of the names of the operators that have it.
  std::string_view what;
  bool (*applies)(const Call& call);
};

constexpr auto kLimits = std::to_array<Limit>({
    {"BatchNormalization", "the saved mean and variance",
     [](const Call& call) { return call.node.outputs.size() > 3; }},
    {"Conv", "more than three spatial axes", HasManyAxes},
    {"ConvInteger", "more than three spatial axes", HasManyAxes},
    {"ConvTranspose", "more than three spatial axes", HasManyAxes},
    {"GridSample", "more than three spatial axes, or two if cubic",
     [](const Call& call) { return call.Rank(0) > (call.Mode().ends_with("cubic") ? 4 : 5); }},
    {"MaxUnpool", "an output_shape that the caller chooses, unless it is the default one",
     [](const Call& call) { return call.IsFree(2); }},
    {"Pool", "a kernel of more than three axes",
     [](const Call& call) {
       return call.Attribute<ir::Collection>("kernel_shape").items.size() > 3;
     }},
    {"Pool", "ceil_mode with VALID",
     [](const Call& call) {
       return call.Attribute<int64_t>("ceil_mode") != 0 && call.Mode("auto_pad") == "VALID";
     }},
    {"Resize", "align_corners with scales that the caller chooses, unless they give whole sizes",
     [](const Call& call) {
       return call.Mode("coordinate_transformation_mode") == "align_corners" && call.IsFree(2);
     }},
    {"Resize", "interpolating integers",
     [](const Call& call) {
       return IsInteger(call.Type(0).dtype) && !call.Mode().empty() && call.Mode() != "nearest";
     }},
});

Reason Lacking(std::string_view what) {
  return Format("no support for {}", what);
}

Reason CheckDType(DType dtype) {
  const bool held = dtype == DType::kUndefined || IsStoredAsItself(dtype);
  return held ? Reason() : Lacking(Format("the dtype {}", DTypeName(dtype)));
}

Reason CheckType(const ir::Type& outer) {
  const ir::Type* type = &outer;
  while (type->kind == ir::TypeKind::kList || type->kind == ir::TypeKind::kOptional) {
    type = type->element.data();
  }
  const bool plain = type->kind == ir::TypeKind::kTensor || type->kind == ir::TypeKind::kUnknown;
  return plain ? CheckDType(type->dtype) : Lacking(Format("the type {}", ToString(outer)));
}

// Elements narrower than a byte can be stored in the model, for DequantizeLinear to read.
bool PassesPacked(const Call& call, DType dtype) {
  const std::string& name = call.node.op.name;
  return (name == "Constant" || name == "DequantizeLinear") &&
         (BitWidth(dtype) == 2 || BitWidth(dtype) == 4);
}

Reason CheckStored(const Call& call, const ir::Tensor& tensor) {
  if (tensor.sparse) {
    return Lacking("a sparse tensor");
  }
  return PassesPacked(call, tensor.dtype) ? Reason() : CheckDType(tensor.dtype);
}

Reason CheckInput(const Call& call, size_t i) {
  if (const ir::Tensor* stored = call.Stored(i)) {
    return CheckStored(call, *stored);
  }
  const ir::Type type = call.Type(i);
  return PassesPacked(call, type.dtype) && !call.IsFree(i) ? Reason() : CheckType(type);
}

Reason CheckAttribute(const Call& call, const Helper& helper, const ir::Attribute& attribute) {
  const std::string& name = attribute.name;
  if (!helper.keywords.contains(EncodeName(name))) {
    return Lacking("the attribute " + Quote(name));
  }
  if (const auto* tensor = attribute.value.As<ir::TensorId>()) {
    return CheckStored(call, call.state.tensors[*tensor]);
  }
  if (const auto* code = attribute.value.As<int64_t>();
      code != nullptr && (name == "to" || name.ends_with("dtype"))) {
    const std::optional<DType> dtype = DTypeFromCode(*code);
    return dtype ? CheckDType(*dtype) : Lacking(Format("the dtype {}", *code));
  }
  if (const auto* mode = attribute.value.As<std::string>();
      mode != nullptr && name != "equation" && !helper.strings.contains(*mode)) {
    return Lacking(Format("{}={}", name, Quote(*mode)));
  }
  return std::nullopt;
}

Reason CheckCall(const Call& call, const Helper& helper) {
  for (const ir::Attribute& attribute : call.node.attributes) {
    if (Reason reason = CheckAttribute(call, helper, attribute)) {
      return reason;
    }
  }
  if (call.node.inputs.size() > helper.most_inputs) {
    return Lacking(Format("more than {} inputs", helper.most_inputs));
  }
  for (size_t i = 0; i < call.node.inputs.size(); ++i) {
    if (Reason reason = CheckInput(call, i)) {
      return reason;
    }
  }
  for (const Limit& limit : kLimits) {
    if (call.node.op.name.ends_with(limit.ending) && limit.applies(call)) {
      return Lacking(limit.what);
    }
  }
  return std::nullopt;
}

}  // namespace

Reason WhyNotRunnable(const ir::Module& module, const ir::Function& function,
                      const ir::Node& node) {
  if (std::ranges::count(module.functions, node.op, &ir::Function::name) > 0) {
    return std::nullopt;
  }
  const Helper* helper = FindHelper(HelperName(node.op));
  if (helper == nullptr || !node.op.overload.empty()) {
    return "generated code has no helper for it";
  }
  const int64_t opset = OpsetVersion(function, node.op.domain).value_or(0);
  if (opset < 1 || opset > kNewestOpset) {
    return Lacking(Format("opset {}", opset));
  }
  return CheckCall({module.state, function, node}, *helper);
}

}  // namespace gconv::readable::onnx
