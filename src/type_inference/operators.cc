// Three sources give a node's types. ONNX's schema checks the node and gives most dtypes. The rules
// that lowering uses follow symbolic sizes through the common operators. The tracer knows nearly
// every operator, but only at fixed sizes.

#include "type_inference/operators.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "base/elements.h"
#include "base/error.h"
#include "base/ranges.h"
#include "converters/onnx/onnx.h"
#include "lower/infer/infer.h"
#include "trace/rules/early_opsets.h"
#include "trace/tracer.h"

namespace gconv::type_inference {
namespace {

using lower::infer::Dims;
using lower::infer::Fixed;
using lower::infer::TensorInfo;

constexpr int64_t kTracingBudget = int64_t{1} << 22;  // In elements computed for one node.
constexpr int64_t kPlaceholderSize = 24;

// Operators whose results have their first input's shape, and others that keep its rank.
constexpr auto kKeepShape = std::to_array<std::string_view>(
    {"CastLike", "Celu", "DequantizeLinear", "Dropout", "GroupNormalization", "Hardmax",
     "InstanceNormalization", "IsInf", "LRN", "LpNormalization", "Mish", "QuantizeLinear",
     "RMSNormalization", "Selu", "Shrink", "Softsign", "Swish", "ThresholdedRelu"});
constexpr auto kKeepRank = std::to_array<std::string_view>(
    {"CenterCropPad", "DFT", "MaxUnpool", "Pad", "Resize", "Slice", "Split", "TopK", "Upsample"});

// An input that a rule reads as a list of integers. Its length must be fixed.
struct ListInput {
  std::string_view op;
  size_t index;
  std::string_view attribute;  // What older opsets have in its place.
};

constexpr auto kListInputs = std::to_array<ListInput>({
    {"Col2Im", 1, ""},
    {"Expand", 1, ""},
    {"Pad", 1, "pads"},
    {"Pad", 3, "axes"},
    {"ReduceSum", 1, "axes"},
    {"Reshape", 1, ""},
    {"Slice", 1, "starts"},
    {"Slice", 2, "ends"},
    {"Slice", 3, "axes"},
    {"Slice", 4, ""},
    {"Split", 1, "split"},
    {"Squeeze", 1, "axes"},
    {"Tile", 1, ""},
    {"TopK", 1, ""},
    {"Unsqueeze", 1, "axes"},
});

// A node in the form that lowering would emit, which is the only form that its rules know.
struct RuleCall {
  std::string op;
  std::vector<std::optional<TensorInfo>> inputs;
  std::vector<ir::Attribute> attributes;
};

TensorInfo ListOf(const Shape& numbers) {
  return {DType::kInt64, {std::ssize(numbers)}, Dims(numbers.begin(), numbers.end())};
}

// Restates an operator that has no rule as one that gives the same shape.
void UseEquivalent(RuleCall& call, const lower::infer::NodeInfo& node) {
  const size_t rank = call.inputs[0]->dims.size();
  if (call.op == "Sum" || call.op == "Mean") {
    call.op = "Add";
  } else if (call.op.starts_with("Reduce")) {
    call.op = "ReduceSum";
  } else if (call.op.starts_with("Global") && rank > 2) {
    Shape axes(rank - 2);
    std::iota(axes.begin(), axes.end(), 2);
    call = {"ReduceSum", {call.inputs[0], ListOf(axes)}};
  } else if (call.op == "Flatten" && node.Int("axis", 1) == 1 && rank > 0) {
    call = {"Reshape", {call.inputs[0], ListOf({0, -1})}};
  } else if (call.op == "ConstantOfShape") {
    call = {"Expand", {TensorInfo(), call.inputs[0]}};
  } else if (call.op == "Transpose" && call.attributes.empty()) {
    std::vector<ir::Datum> order;
    for (auto axis = static_cast<int64_t>(rank); axis-- > 0;) {
      order.emplace_back(axis);
    }
    call.attributes = {{"perm", ir::MakeList(order)}};
  }
  std::erase_if(call.attributes, [](const ir::Attribute& each) {
    return each.value == ir::Datum(std::string("NOTSET"));
  });
}

// Moves lists from attributes to inputs. Returns false if the rule would be wrong about the node,
// or would refuse it only because too little is known.
bool FitToRule(RuleCall& call, const lower::infer::NodeInfo& node) {
  for (const ListInput& list : kListInputs) {
    if (list.op != call.op) {
      continue;
    }
    call.inputs.resize(std::max(call.inputs.size(), list.index + 1));
    std::optional<TensorInfo>& input = call.inputs[list.index];
    if (const Shape numbers = node.Ints(list.attribute); !numbers.empty()) {
      input = ListOf(numbers);
    }
    const bool constant = input && input->elements && Fixed(*input->elements);
    if (input && (list.attribute == "axes" ? !constant : !Fixed(input->dims))) {
      return false;
    }
  }
  if (call.op == "Squeeze" || call.op == "TopK") {
    return call.inputs[1] && call.inputs[1]->dims != Dims{0};
  }
  if (call.op == "GatherND") {
    const Dims& indices = call.inputs[1]->dims;
    const int64_t batch_dims = node.Int("batch_dims", 0);
    return !indices.empty() && Fixed(indices.back()) && batch_dims >= 0 && batch_dims <= kMaxRank;
  }
  const bool trains = call.op == "BatchNormalization" && node.result_count > 1;
  return call.op != "DFT" && !trains && node.Int("layout", 0) == 0;
}

// The rules leave this to PyTorch, which has checked the graphs that they usually see.
void CheckInnerSizes(const lower::infer::NodeInfo& node) {
  const auto inner = [&](size_t input, bool last) {
    const Dims& dims = node.Input(input).dims;
    return Fixed(dims[dims.size() < 2 ? 0 : dims.size() - (last ? 1 : 2)]);
  };
  const std::optional<int64_t> left = inner(0, node.Int("transA", 0) == 0);
  const std::optional<int64_t> right = inner(1, node.Int("transB", 0) != 0);
  if (left && right && left != right) {
    Fail(ErrorCode::kBadFile, "Incompatible dimensions: it multiplies {} columns by {} rows", *left,
         *right);
  }
}

// Returns nothing if no rule applies.
std::vector<TensorInfo> ApplyRule(const ir::Node& node, const std::vector<ValueInfo>& inputs) {
  RuleCall call{node.op.name, {}, node.attributes};
  for (const ValueInfo& input : inputs) {
    call.inputs.emplace_back();
    if (input.type.shape) {
      call.inputs.back() = {input.type.dtype, *input.type.shape, input.elements};
    }
  }
  if (inputs.empty() || !call.inputs[0]) {
    return {};
  }
  const lower::infer::NodeInfo original{node.op.name, {}, node.attributes, node.outputs.size()};
  UseEquivalent(call, original);
  if (!FitToRule(call, original)) {
    return {};
  }
  const auto operands = MapTo<const TensorInfo*>(
      call.inputs,
      [&](const std::optional<TensorInfo>& input) { return input ? &*input : nullptr; });
  const lower::infer::NodeInfo fitted{call.op, operands, call.attributes, node.outputs.size()};
  try {
    std::vector<TensorInfo> results = Infer(fitted);
    if (call.op == "MatMul" || call.op == "Gemm") {
      CheckInnerSizes(fitted);
    }
    return results;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kUnsupported) {
      throw;
    }
    return {};
  }
}

// Gives the results their types, unless the tracer cannot translate the node. If an input has a
// size that is not fixed, it is traced at a made-up size, and only dtypes and ranks are taken.
void Trace(const trace::Scope& scope, const ir::Node& node, const std::vector<ValueInfo>& inputs,
           bool exact, std::vector<ValueInfo>& results) {
  prim::expr::Builder builder;
  builder.SetBudget(kTracingBudget);
  trace::Tracer tracer(scope, builder);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ValueInfo& input = inputs[i];
    if (!input.type.shape) {
      continue;
    }
    Array array = input.constant.value_or(Array{input.type.dtype});
    array.shape.clear();
    for (const ir::Dim& dim : *input.type.shape) {
      array.shape.push_back(Fixed(dim).value_or(kPlaceholderSize));
    }
    const std::optional<int64_t> count = CheckedElementCount(array.shape);
    if (!count) {
      return;
    }
    tracer.Bind(std::get<ir::ValueId>(node.inputs[i]),
                input.constant || *count == 0 ? builder.Constant(array)
                                              : builder.Input({array.dtype, array.shape}));
  }
  try {
    tracer.Trace(node);
    for (size_t i = 0; i < results.size(); ++i) {
      const auto traced = node.outputs[i] ? tracer.Find(*node.outputs[i]) : std::nullopt;
      if (const auto* tensor = traced ? std::get_if<trace::Value>(&*traced) : nullptr) {
        const ir::Type type = ir::TensorType(tensor->dtype(), tensor->shape());
        results[i].type = exact ? type : WithoutSizes(type);
        if (exact && builder.IsConstant(*tensor) && tensor->count() <= kLargestConstant) {
          results[i] = ConstantInfo(builder.Fold(*tensor));
        }
      }
    }
  } catch (const Error& error) {
    const bool unsound =
        error.code() == ErrorCode::kBadFile || error.code() == ErrorCode::kInvalidInput;
    if (unsound ? exact : error.code() != ErrorCode::kUnsupported) {
      throw Error(unsound ? ErrorCode::kBadFile : error.code(), error.what());
    }
  } catch (const trace::NeedsElements&) {
    return;
  } catch (const trace::NeedsHost&) {
    return;
  } catch (const prim::expr::OverBudget&) {
    return;
  }
}

// The type, without a shape, of a first result that the schema leaves to an attribute or to the
// operator's meaning.
ir::Type TypeBeyondSchema(const ir::State& state, const ir::Node& node, const ir::Type& input) {
  const std::string& op = node.op.name;
  const auto wrap = [](ir::TypeKind kind, const ir::Type& element) {
    return element == ir::Type() ? element : ir::Type{.kind = kind, .element = {element}};
  };
  if (op == "SequenceConstruct" || op == "SplitToSequence" || op == "Optional") {
    return wrap(op == "Optional" ? ir::TypeKind::kOptional : ir::TypeKind::kList, input);
  }
  if (op == "SequenceAt" || op == "ConcatFromSequence" ||
      (op == "OptionalGetElement" && input.kind == ir::TypeKind::kOptional)) {
    return input.element.empty() ? ir::Type() : input.element[0];
  }
  DType dtype = op == "ConstantOfShape" || op == "SequenceEmpty" ? DType::kFloat32 : DType();
  for (const auto& [name, value, notes] : node.attributes) {
    if (const auto* code = value.As<int64_t>(); code && (name == "to" || name.ends_with("dtype"))) {
      dtype = DTypeFromCode(*code).value_or(DType::kUndefined);
    } else if (const auto* tensor = value.As<ir::TensorId>(); tensor && name == "value") {
      dtype = state.tensors[*tensor].dtype;
    }
  }
  const ir::Type type =
      dtype == DType::kUndefined ? ir::Type() : ir::Type{ir::TypeKind::kTensor, dtype};
  return op == "SequenceEmpty" ? wrap(ir::TypeKind::kList, type) : type;
}

// Whether the rules and the tracer know what the operator means at this opset.
bool IsUnderstood(const ir::OpName& op, int64_t opset) {
  return op.domain == ir::kOnnxDomain && opset <= trace::kNewestOpset &&
         (opset >= trace::kOldestOpset || trace::HasModernMeaning(op.name, opset));
}

// Returns nothing for an operator outside the standard.
std::optional<std::vector<ValueInfo>> InferStandard(const trace::Scope& scope, const ir::Node& node,
                                                    const std::vector<ValueInfo>& inputs,
                                                    bool ranked) {
  const auto types =
      MapTo<ir::Type>(inputs, [&](const ValueInfo& input) { return WithoutShape(input.type); });
  const int64_t opset = OpsetVersion(scope.function(), node.op.domain).value_or(scope.opset());
  const auto declared = onnx::CheckSchema(node, scope.state(), opset, types);
  if (!declared) {
    return std::nullopt;
  }
  const bool understood = IsUnderstood(node.op, opset);
  const std::vector<TensorInfo> ruled =
      understood && ranked ? ApplyRule(node, inputs) : std::vector<TensorInfo>();
  std::vector<ValueInfo> results;
  for (size_t i = 0; i < declared->size(); ++i) {
    ValueInfo result{(*declared)[i]};
    ir::Type& type = result.type;
    if (i == 0 && type == ir::Type() && understood) {
      type = TypeBeyondSchema(scope.state(), node, types.empty() ? ir::Type() : types[0]);
    }
    if (type.kind == ir::TypeKind::kTensor && !ruled.empty()) {
      type.shape = ruled[i].dims;
      result.elements = ruled[i].elements;
    } else if (type.kind == ir::TypeKind::kTensor && understood) {
      if (std::ranges::count(kKeepShape, node.op.name) > 0) {
        type.shape = inputs[0].type.shape;
      } else if (std::ranges::count(kKeepRank, node.op.name) > 0) {
        type.shape = WithoutSizes(inputs[0].type).shape;
      }
    }
    const std::optional<Shape> numbers = result.elements ? Fixed(*result.elements) : std::nullopt;
    const std::optional<Shape> shape = numbers ? Fixed(*type.shape) : std::nullopt;
    results.push_back(shape ? ConstantInfo(MakeArray(type.dtype, *shape, *numbers)) : result);
  }
  return results;
}

bool HasShape(const ValueInfo& value) {
  return value.type.kind == ir::TypeKind::kTensor && value.type.shape;
}

bool HasFixedShape(const ValueInfo& value) {
  return HasShape(value) && Fixed(*value.type.shape);
}

}  // namespace

ValueInfo ConstantInfo(const Array& array) {
  ValueInfo info{ir::TensorType(array.dtype, array.shape), std::nullopt, array};
  if ((array.dtype == DType::kInt64 || array.dtype == DType::kInt32) && array.shape.size() <= 1) {
    info.elements = ListOf(ToVector<int64_t>(array)).elements;
  }
  return info;
}

ValueInfo DeclaredInfo(ir::Type type) {
  for (size_t axis = 0; type.shape && axis < type.shape->size(); ++axis) {
    const int64_t size = Fixed((*type.shape)[axis]).value_or(0);
    (*type.shape)[axis] = size < 0 || size > kMaxElements ? ir::Dim() : (*type.shape)[axis];
  }
  const bool lacks_dtype = type.element.empty()
                               ? type.dtype == DType::kUndefined && type.name.empty()
                               : DeclaredInfo(type.element[0]).type == ir::Type();
  return {lacks_dtype ? ir::Type() : std::move(type)};
}

ir::Type WithoutSizes(const ir::Type& type) {
  ir::Type result = WithoutShape(type);
  if (type.shape) {
    result.shape.emplace(type.shape->size());
  }
  return result;
}

ir::Type WithoutShape(ir::Type type) {
  type.shape.reset();
  type.device.reset();
  std::ranges::transform(type.element, type.element.begin(), WithoutShape);
  return type;
}

std::vector<ValueInfo> InferOperator(const trace::Scope& scope, const ir::Node& node,
                                     const std::vector<ValueInfo>& inputs) {
  const auto all_inputs = [&](const auto& predicate) {
    return std::ranges::equal(inputs, node.inputs,
                              [&](const ValueInfo& input, const ir::Datum& id) {
                                return id.Is<ir::None>() || predicate(input);
                              });
  };
  bool ranked = all_inputs(HasShape);
  ir::ForEachArgument<ir::GraphId>(node, [&](ir::GraphId) { ranked = false; });
  const auto standard = WithContext([&] { return Describe(scope.function(), node); },
                                    [&] { return InferStandard(scope, node, inputs, ranked); });
  std::vector<ValueInfo> results = standard.value_or(std::vector<ValueInfo>(node.outputs.size()));

  // Only the rank of Squeeze's result can depend on the sizes that are made up.
  const bool exact = all_inputs(HasFixedShape);
  const bool foldable = all_inputs([](const ValueInfo& input) { return input.constant; });
  const bool can_add = exact ? foldable || !std::ranges::all_of(results, HasFixedShape)
                             : std::ranges::none_of(results, HasShape) && node.op.name != "Squeeze";
  const bool has_rule = !standard && trace::IsBuiltIn(scope, node.op);
  if (ranked && can_add && (has_rule || IsUnderstood(node.op, scope.opset()))) {
    Trace(scope, node, inputs, exact, results);
  }
  for (size_t i = 0; i < results.size() && !standard; ++i) {
    if (node.outputs[i] && results[i].type == ir::Type()) {
      const ir::Type& declared = scope.function().values[*node.outputs[i]].type;
      results[i] = DeclaredInfo(has_rule ? WithoutSizes(declared) : declared);
    }
  }
  return results;
}

}  // namespace gconv::type_inference
