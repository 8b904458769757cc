// Python's own operators, and PyTorch's simplest functions, as ONNX's.

#include <algorithm>
#include <array>
#include <utility>

#include "base/dtype.h"
#include "base/elements.h"
#include "base/ranges.h"
#include "converters/readable/onnx/graph_builder.h"
#include "converters/readable/syntax/literals.h"
#include "converters/readable/syntax/source_error.h"
#include "converters/readable/syntax/unparser.h"

namespace gconv::readable::onnx {
namespace {

using Kind = TypeConstraint::Kind;

// The first version at which operators broadcast as PyTorch's do, and the first with CastLike.
constexpr int64_t kBroadcastingOpset = 7;
constexpr int64_t kCastLikeOpset = 15;

struct Row {
  std::string_view symbol;
  std::string_view function;  // In `torch`, and as a method.
  size_t operands;
  std::string_view op;
  Kind constraint;  // Under which the two mean the same.
  int64_t since = kBroadcastingOpset;
};

constexpr auto kRows = std::to_array<Row>({
    {"+", "add", 2, "Add", Kind::kNumbers},
    {"-", "sub", 2, "Sub", Kind::kNumbers},
    {"*", "mul", 2, "Mul", Kind::kNumbers},
    {"/", "div", 2, "Div", Kind::kFloats},
    {"**", "pow", 2, "Pow", Kind::kFloats},
    {"@", "matmul", 2, "MatMul", Kind::kNumbers},
    {"", "maximum", 2, "Max", Kind::kNumbers, 8},
    {"", "minimum", 2, "Min", Kind::kNumbers, 8},
    {"==", "eq", 2, "Equal", Kind::kSameDType, 11},
    {"!=", "ne", 2, "Equal", Kind::kSameDType, 11},
    {"<", "lt", 2, "Less", Kind::kNumbers},
    {"<=", "le", 2, "LessOrEqual", Kind::kNumbers, 12},
    {">", "gt", 2, "Greater", Kind::kNumbers},
    {">=", "ge", 2, "GreaterOrEqual", Kind::kNumbers, 12},
    {"&", "logical_and", 2, "And", Kind::kBools},
    {"|", "logical_or", 2, "Or", Kind::kBools},
    {"^", "logical_xor", 2, "Xor", Kind::kBools},
    {"~", "logical_not", 1, "Not", Kind::kBools},
    {"-", "neg", 1, "Neg", Kind::kNumbers},
    {"", "abs", 1, "Abs", Kind::kNumbers},
    {"", "acos", 1, "Acos", Kind::kFloats},
    {"", "asin", 1, "Asin", Kind::kFloats},
    {"", "atan", 1, "Atan", Kind::kFloats},
    {"", "ceil", 1, "Ceil", Kind::kFloats},
    {"", "cos", 1, "Cos", Kind::kFloats},
    {"", "cosh", 1, "Cosh", Kind::kFloats, 9},
    {"", "erf", 1, "Erf", Kind::kFloats, 9},
    {"", "exp", 1, "Exp", Kind::kFloats},
    {"", "floor", 1, "Floor", Kind::kFloats},
    {"", "log", 1, "Log", Kind::kFloats},
    {"", "reciprocal", 1, "Reciprocal", Kind::kFloats},
    {"", "relu", 1, "Relu", Kind::kFloats},
    {"", "round", 1, "Round", Kind::kFloats, 11},
    {"", "sigmoid", 1, "Sigmoid", Kind::kFloats},
    {"", "sin", 1, "Sin", Kind::kFloats},
    {"", "sinh", 1, "Sinh", Kind::kFloats, 9},
    {"", "sqrt", 1, "Sqrt", Kind::kFloats},
    {"", "tan", 1, "Tan", Kind::kFloats},
    {"", "tanh", 1, "Tanh", Kind::kFloats},
});

ir::OpName OnnxOp(std::string_view name) {
  return {std::string(ir::kOnnxDomain), std::string(name)};
}

}  // namespace

std::optional<Expression> OperationFor(const ir::OpName& op, int64_t opset,
                                       std::vector<Expression> operands) {
  const auto* row = std::ranges::find_if(kRows, [&](const Row& each) {
    return OnnxOp(each.op) == op && each.operands == operands.size() && opset >= each.since &&
           each.constraint != Kind::kBools;
  });
  if (row == kRows.end() || (row->symbol.empty() && operands.size() > 1)) {
    return std::nullopt;
  }
  if (row->symbol.empty()) {
    return CallOf(AttributeOf(operands[0], std::string(row->function)), {});
  }
  return Expression{operands.size() == 1 ? Form::kNegation : Form::kOperation, 0,
                    std::string(row->symbol), std::move(operands)};
}

bool GraphBuilder::IsOperation(const Expression& expression) const {
  if (expression.form != Form::kCall || expression.items[0].form != Form::kMember) {
    return expression.form == Form::kOperation || expression.form == Form::kNegation;
  }
  // Anything else is a method, unless it starts with an opset or is one of the model's own.
  const Expression* root = expression.items.data();
  while (root->form == Form::kMember) {
    root = root->items.data();
  }
  if (root->IsName("self")) {
    return root != expression.items[0].items.data();
  }
  return root->form != Form::kName || root->IsName("torch") ||
         !std::holds_alternative<OpsetHandle>(scope_.Find(*root));
}

ir::Node GraphBuilder::ReadOperation(const Expression& expression) {
  if (std::optional<Array> array = ReadTensorLiteral(expression)) {
    return {OnnxOp("Constant"), {}, {{"value", AddTensor(module_.state, *std::move(array))}}};
  }
  const bool is_call = expression.form == Form::kCall;
  auto operands =
      MapTo<const Expression*>(expression.items, [&](const Expression& item) { return &item; });
  const std::string& name = is_call ? operands[0]->text : expression.text;
  if (is_call) {
    operands[0] = operands[0]->items.data();
    operands.erase(operands.begin(), operands.begin() + (operands[0]->IsName("torch") ? 1 : 0));
  }
  const auto* row = std::ranges::find_if(kRows, [&](const Row& each) {
    return (is_call ? each.function : each.symbol) == name && each.operands == operands.size();
  });
  const int64_t opset = OpsetVersion(function_, ir::kOnnxDomain).value_or(0);
  if (row == kRows.end() || opset < row->since) {
    FailAt(expression.offset,
           "no operator of this opset is sure to mean the same; call one, such as onnx.Add");
  }
  TypeConstraint constraint{row->constraint, expression.offset, module_.functions};
  std::vector<std::optional<ir::ValueId>> tensors;
  for (const Expression* operand : operands) {
    const bool literal = ReadDouble(*operand).has_value();
    if (tensors.emplace_back(literal ? std::nullopt : std::optional(Operand(*operand)))) {
      constraint.values.push_back(*tensors.back());
    } else if (opset < kCastLikeOpset) {
      constraint.kind = Kind::kFloat32;
    } else if (!ReadInteger(*operand) && constraint.kind != Kind::kBools) {
      constraint.kind = Kind::kFloats;
    }
  }
  if (constraint.values.empty() ||
      (row->constraint == Kind::kBools && constraint.values.size() < operands.size())) {
    FailAt(expression.offset, "expected a value: a variable, a weight or an operator's call");
  }
  ir::Node node{OnnxOp(row->op)};
  for (size_t i = 0; i < operands.size(); ++i) {
    node.inputs.emplace_back(tensors[i] ? *tensors[i]
                                        : NumberLike(*operands[i], constraint.values[0]));
  }
  module_.constraints.push_back(std::move(constraint));
  return row->function == "ne" ? ir::Node{OnnxOp("Not"), {AddUnnamed(std::move(node))}} : node;
}

ir::ValueId GraphBuilder::NumberLike(const Expression& number, ir::ValueId tensor) {
  const bool can_cast = OpsetVersion(function_, ir::kOnnxDomain) >= kCastLikeOpset;
  const std::optional<int64_t> integer = ReadInteger(number);
  Array array = integer && can_cast
                    ? MakeArray<int64_t>(DType::kInt64, {}, {*integer})
                    : MakeArray<double>(can_cast ? DType::kFloat64 : DType::kFloat32, {},
                                        {*ReadDouble(number)});
  const ir::ValueId constant =
      AddUnnamed({OnnxOp("Constant"), {}, {{"value", AddTensor(module_.state, std::move(array))}}});
  return can_cast ? AddUnnamed({OnnxOp("CastLike"), {constant, tensor}}) : constant;
}

void CheckConstraint(const TypeConstraint& constraint, const ir::Module& module) {
  const ir::Function& function = module.functions[constraint.function];
  const DType dtype = function.values[constraint.values[0]].type.dtype;
  const auto needs = std::to_array<std::pair<bool, std::string_view>>({
      {dtype != DType::kUndefined, "tensors"},
      {IsInteger(dtype) || IsFloat(dtype), "numbers"},
      {IsFloat(dtype), "floats"},
      {dtype == DType::kFloat32, "f32"},
      {dtype == DType::kBool, "bools"},
  });
  const auto& [met, what] = needs.at(static_cast<size_t>(constraint.kind));
  if (!met || function.values[constraint.values.back()].type.dtype != dtype) {
    FailAt(constraint.offset,
           "this means the same in ONNX only for {} of one dtype, and these are not known to be; "
           "call an operator, such as onnx.Cast",
           what);
  }
}

}  // namespace gconv::readable::onnx
