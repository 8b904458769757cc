#include "lower/guards.h"

#include <array>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "ir/guards.h"
#include "lower/emitter.h"
#include "lower/number_ops.h"
#include "lower/ops.h"

namespace gconv::lower {
namespace {

class FormulaWriter {
 public:
  explicit FormulaWriter(Emitter& emitter) : emitter_(emitter) {}

  void Bind(const std::string& symbol, Value value) { symbols_.emplace(symbol, value); }

  // Where Python would raise, a run fails with `message`.
  Value Write(const ir::Formula& formula, std::string message) {
    message_ = std::move(message);
    return Write(formula, Scalar(emitter_, DType::kBool, 1));
  }

  // As Python's `and`, whose second operand may raise only if the first is true.
  Value And(Value first, const ir::Formula& second) {
    message_ = "a guard has no value";
    return ReachedIf(first, Write(second, first), true);
  }

 private:
  // ONNX computes every operand, even one that Python skips, as in `n == 0 or 8 % n == 0`. So
  // `reached` says whether Python evaluates this one, and only then may an error in it fail a run.
  Value Write(const ir::Formula& formula, Value reached) {
    if (const std::string* symbol = formula.symbol()) {
      return symbols_.at(*symbol);
    }
    if (const std::optional<ir::Number> constant = Evaluate(formula, {})) {
      return Literal(*constant);
    }
    const std::vector<ir::Formula>& operands = formula.operands();
    const std::string_view name = formula.op()->name;
    Value value = Write(operands[0], reached);
    if (formula.Is("if")) {
      const Value then = Write(operands[1], ReachedIf(reached, value, true));
      const Value otherwise = Write(operands[2], ReachedIf(reached, value, false));
      return Apply(name, std::array{value, then, otherwise}, reached);
    }
    if (operands.size() == 1) {
      return Apply(name, {&value, 1}, reached);
    }
    for (const ir::Formula& operand : std::span(operands).subspan(1)) {
      const bool may_skip = formula.Is("and") || formula.Is("or");
      const Value next =
          Write(operand, may_skip ? ReachedIf(reached, value, formula.Is("and")) : reached);
      value = Apply(name, std::array{value, next}, reached);
    }
    return value;
  }

  Value Literal(ir::Number number) {
    const std::optional<int64_t> whole =
        std::holds_alternative<ir::Integer>(number) ? ir::ToInt64(number) : std::nullopt;
    return whole ? Int(emitter_, *whole) : Scalar(emitter_, DType::kFloat64, ir::ToDouble(number));
  }

  // Whether `reached` holds, and `condition` is as true as `wanted`.
  static Value ReachedIf(Value reached, Value condition, bool wanted) {
    const Value truth = ToBool(condition);
    return Compute("and", std::array{reached, wanted ? truth : Not(truth)}).value;
  }

  Value Apply(std::string_view name, std::span<const Value> operands, Value reached) {
    const auto [value, defined] = Compute(name, operands);
    if (defined) {
      emitter_.Assert(Compute("or", std::array{*defined, Not(reached)}).value, message_);
    }
    return value;
  }

  Emitter& emitter_;
  std::map<std::string, Value> symbols_;
  std::string message_;
};

FormulaWriter WithSymbols(const ir::Guards& guards, std::span<const Value> inputs,
                          Emitter& emitter) {
  emitter.set_origin({"guard"});
  FormulaWriter writer(emitter);
  for (const ir::Guards::Size& size : guards.sizes) {
    const Value input = inputs[size.input];
    writer.Bind(size.symbol, size.axis ? SizeOf(input, static_cast<int64_t>(*size.axis)) : input);
  }
  for (const ir::Guards::Definition& definition : guards.definitions) {
    writer.Bind(definition.symbol,
                writer.Write(definition.value, Format("{} has no value", definition.symbol)));
  }
  return writer;
}

}  // namespace

Value PassesGuards(const ir::Function& function, std::span<const Value> inputs, Emitter& emitter) {
  const ir::Guards guards(function);
  FormulaWriter writer = WithSymbols(guards, inputs, emitter);
  Value passes = Scalar(emitter, DType::kBool, 1);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ir::Type& type = function.values[function.body().inputs[i]].type;
    for (int64_t axis = 0; type.shape && axis < std::ssize(*type.shape); ++axis) {
      const std::optional<int64_t> size = infer::Fixed((*type.shape)[axis]);
      if (size && inputs[i].size(axis) != size) {
        const Value equal = Op("Equal", {SizeOf(inputs[i], axis), Int(emitter, *size)});
        passes = Compute("and", std::array{passes, equal}).value;
      }
    }
  }
  for (const ir::Formula& condition : guards.conditions) {
    passes = writer.And(passes, condition);
  }
  return passes;
}

void AssertGuards(const ir::Function& function, std::span<const Value> inputs, Emitter& emitter) {
  const ir::Guards guards(function);
  FormulaWriter writer = WithSymbols(guards, inputs, emitter);
  const std::vector<std::string> names = InputNames(function);
  for (const ir::Formula& condition : guards.conditions) {
    const std::string text = guards.Describe(condition, names);
    const std::string message = Format("the guard {} fails", text);
    const Value holds = WithContext(Format("the guard {}", Quote(text)),
                                    [&] { return writer.Write(condition, message); });
    emitter.Assert(ToBool(holds), message);
  }
  emitter.FlushAssertions();
}

}  // namespace gconv::lower
