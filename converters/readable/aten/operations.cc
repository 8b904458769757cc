#include "converters/readable/aten/operations.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "converters/readable/aten/data.h"
#include "converters/readable/aten/operators.h"
#include "converters/readable/syntax/source_error.h"
#include "ir/pytorch.h"

namespace gconv::readable::aten {
namespace {

using ir::Datum;

std::optional<Datum> FoldIntegers(std::string_view symbol, int64_t left, int64_t right) {
  int64_t result = 0;
  const bool exact = (symbol == "+" && !__builtin_add_overflow(left, right, &result)) ||
                     (symbol == "-" && !__builtin_sub_overflow(left, right, &result)) ||
                     (symbol == "*" && !__builtin_mul_overflow(left, right, &result));
  if (symbol == "//" && left >= 0 && right > 0) {
    return left / right;
  }
  return exact ? std::optional<Datum>(result) : std::nullopt;
}

std::optional<Datum> FoldReals(std::string_view symbol, double left, double right) {
  if (symbol == "+" || symbol == "-") {
    return symbol == "+" ? left + right : left - right;
  }
  if (symbol == "*" || (symbol == "/" && right != 0)) {
    return symbol == "*" ? left * right : left / right;
  }
  return symbol == "**" && left > 0 ? std::optional<Datum>(std::pow(left, right)) : std::nullopt;
}

// An argument such as an epsilon must be a literal, though it be written as `1 / 64`.
std::optional<Datum> Fold(std::string_view symbol, const std::vector<Datum>& operands) {
  if (operands.size() == 1) {
    return symbol == "-" ? Negated(operands[0]) : std::nullopt;
  }
  const Datum& left = operands[0];
  const Datum& right = operands[1];
  const bool gives_real = symbol == "/" || (symbol == "**" && AsReal(right) < 0.0);
  if (left.Is<int64_t>() && right.Is<int64_t>() && !gives_real) {
    return FoldIntegers(symbol, *left.As<int64_t>(), *right.As<int64_t>());
  }
  if (AsReal(left) && AsReal(right)) {
    return FoldReals(symbol, *AsReal(left), *AsReal(right));
  }
  // PyTorch prints a complex number as a sum.
  if (const auto* pair = right.As<std::complex<double>>();
      pair != nullptr && AsReal(left) && (symbol == "+" || symbol == "-")) {
    return *AsReal(left) + (symbol == "+" ? *pair : -*pair);
  }
  const bool both_plain = !left.Is<ir::ValueId>() && !right.Is<ir::ValueId>();
  const bool has_none = left.Is<ir::None>() || right.Is<ir::None>();
  return symbol == "==" && both_plain && has_none ? std::optional<Datum>(left == right)
                                                  : std::nullopt;
}

}  // namespace

bool Operations::IsTensor(const Datum& datum) const {
  const auto* id = datum.As<ir::ValueId>();
  return id != nullptr && !builder_.IsNumber(*id);
}

Results Operations::Call(ir::Node node) {
  const Returns returns = ReturnsOf(node.op);
  return {builder_.Append(std::move(node)), returns};
}

ir::ValueId Operations::Output(const Results& results, size_t position) {
  const bool known = results.returns != Returns::kUnknown;
  return builder_.Output(results.node, position,
                         known ? std::optional(results.returns == Returns::kNumber) : std::nullopt);
}

Results Operations::Resolve(ir::Node call, CallStyle style, size_t offset) {
  std::vector<ir::Node> candidates =
      Candidates(call, style, [&](ir::ValueId id) { return builder_.IsNumber(id); });
  if (candidates.empty()) {
    FailAt(offset, "no overload of aten.{} that gconv knows takes these arguments", call.op.name);
  }
  // The printer leaves `.default` out, and what it wrote must come back as it was.
  if (style == CallStyle::kPacket && candidates[0].op.overload.empty()) {
    call.op = candidates[0].op;
    return Call(std::move(call));
  }
  return Call(std::move(candidates[0]));
}

ir::ValueId Operations::Apply(std::string_view name, std::vector<Datum> inputs, size_t offset) {
  return Output(
      Resolve({{.name = std::string(name)}, std::move(inputs)}, CallStyle::kPacket, offset), 0);
}

Datum Operations::Operate(std::string_view symbol, std::vector<Datum> operands, size_t offset) {
  const bool augments = FindInfix(symbol, operands.size()) == nullptr;
  const Infix* infix =
      FindInfix(symbol.substr(0, symbol.size() - (augments ? 1 : 0)), operands.size());
  if (infix == nullptr) {
    FailAt(offset, "`{}` would take a path that the graph cannot show; use run_cond", symbol);
  }
  if (augments && IsTensor(operands[0])) {
    return Apply(Format("{}_", infix->on_tensors), std::move(operands), offset);
  }
  if (std::ranges::any_of(operands, [&](const Datum& operand) { return IsTensor(operand); })) {
    return OperateOnTensors(infix->symbol, std::move(operands), offset);
  }
  if (std::optional<Datum> literal = Fold(infix->symbol, operands)) {
    return *std::move(literal);
  }
  const auto is_number = [](const Datum& operand) {
    return operand.Is<ir::ValueId>() || operand.Is<bool>() || AsReal(operand);
  };
  if (!std::ranges::all_of(operands, is_number)) {
    FailAt(offset, "`{}` needs tensors or numbers", symbol);
  }
  return Output(
      Call({{std::string(ir::kPythonDomain), std::string(infix->on_numbers)}, std::move(operands)}),
      0);
}

ir::ValueId Operations::OperateOnTensors(std::string_view symbol, std::vector<Datum> operands,
                                         size_t offset) {
  const Infix& infix = *FindInfix(symbol, operands.size());
  if (infix.on_tensors.empty()) {
    FailAt(offset, "`{}` would read a tensor's value in Python", symbol);
  }
  if (!IsTensor(operands[0]) && symbol == "/") {
    return Apply("mul", {Apply("reciprocal", {operands[1]}, offset), operands[0]}, offset);
  }
  if (!IsTensor(operands[0]) && !infix.mirrored.empty()) {
    return Apply(infix.mirrored, {operands[1], operands[0]}, offset);
  }
  return Apply(infix.on_tensors, std::move(operands), offset);
}

ir::ValueId Operations::Subscript(ir::ValueId tensor, const std::vector<IndexPart>& index,
                                  size_t offset) {
  using Kind = IndexPart::Kind;
  const auto is_tensor = [&](const IndexPart& part) {
    return part.kind == Kind::kItem && IsTensor(part.items[0]);
  };
  if (std::ranges::all_of(index, is_tensor)) {
    std::vector<Datum> indices;
    std::ranges::transform(index, std::back_inserter(indices),
                           [](const IndexPart& part) { return part.items[0]; });
    return Apply("index", {tensor, ir::MakeList(std::move(indices))}, offset);
  }
  const auto apply = [&](const IndexPart& part, int64_t axis) {
    if (part.kind == Kind::kEllipsis || is_tensor(part) || part.items[0].Is<bool>() ||
        part.items[0].Is<ir::Collection>()) {
      FailAt(offset, "a subscript holds only tensors, or else numbers, slices, None and one `...`");
    }
    if (part.kind == Kind::kSlice) {
      const Datum step = part.items[2].Is<ir::None>() ? Datum(int64_t{1}) : part.items[2];
      tensor = Apply("slice", {tensor, axis, part.items[0], part.items[1], step}, offset);
    } else if (part.items[0].Is<ir::None>()) {
      tensor = Apply("unsqueeze", {tensor, axis}, offset);
    } else {
      tensor = Apply("select", {tensor, axis, part.items[0]}, offset);
      return 0;
    }
    return 1;
  };
  // What follows an ellipsis counts its axes from the end.
  const auto ellipsis = std::ranges::find(index, Kind::kEllipsis, &IndexPart::kind);
  int64_t axis = 0;
  for (auto part = index.begin(); part != ellipsis; ++part) {
    axis += apply(*part, axis);
  }
  axis = -1;
  for (auto part = index.end() - 1; part > ellipsis; --part) {
    axis -= apply(*part, axis);
  }
  return tensor;
}

void Operations::SetItem(ir::ValueId tensor, const std::vector<IndexPart>& index,
                         const Datum& value, size_t offset) {
  if (index[0].kind == IndexPart::Kind::kItem && IsTensor(index[0].items[0])) {
    FailAt(offset, "to assign at a tensor's positions, call aten.index_put_ or aten.masked_fill_");
  }
  Apply(IsTensor(value) ? "copy_" : "fill_", {Subscript(tensor, index, offset), value}, offset);
}

}  // namespace gconv::readable::aten
