#include "ir/guards.h"

#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/ranges.h"
#include "base/text.h"
#include "ir/pytorch.h"

namespace gconv::ir {
namespace {

// What the symbol of a measured size starts with. Its position follows.
constexpr char kSizeMark = '#';

Formula Parse(const std::string& text) {
  std::optional<Formula> formula = ParseFormula(text);
  if (!formula) {
    Fail(ErrorCode::kUnsupported, "{} is not a size expression that gconv knows", Quote(text));
  }
  return *std::move(formula);
}

class GuardBuilder {
 public:
  explicit GuardBuilder(Guards& guards) : guards_(guards) {}

  void AddInput(const Type& type, size_t input) {
    if (type.kind == TypeKind::kInt && !type.name.empty()) {
      AddSize(type.name, input, std::nullopt);
    }
    for (size_t axis = 0; !IsNumber(type) && type.shape && axis < type.shape->size(); ++axis) {
      if (const auto* text = std::get_if<std::string>(&(*type.shape)[axis])) {
        AddSize(*text, input, axis);
      }
    }
  }

  // Bare symbols come first, since a size such as `past + length` may need them to be solved.
  void DefineSymbols() {
    for (size_t i = 0; i < declared_.size(); ++i) {
      if (declared_[i].symbol() != nullptr) {
        Define(i);
      }
    }
    for (size_t i = 0; i < declared_.size(); ++i) {
      Define(i);
    }
  }

  // A size such as `a * b`, in which neither symbol is known, is only required to be the same
  // wherever it appears.
  void RequireSizes() {
    std::map<std::string, size_t> first_with_formula;
    for (size_t i = 0; i < declared_.size(); ++i) {
      const Formula& size = declared_[i];
      if (size.symbol() != nullptr && sources_.at(*size.symbol()) == i) {
        continue;
      }
      if (Unknowns(size).empty()) {
        Require(Formula::Apply("==", {Measured(i), size}));
      } else if (const auto [first, added] = first_with_formula.emplace(ToString(size), i);
                 !added) {
        Require(Formula::Apply("==", {Measured(i), Measured(first->second)}));
      }
    }
  }

  // The graph itself asserts the range of a symbol that it computes.
  void RequireRange(const SizeSymbol& symbol) {
    const auto source = sources_.find(symbol.name);
    if (source == sources_.end()) {
      return;
    }
    const auto require = [&](std::string_view relation, int64_t bound) {
      Require(Formula::Apply(relation,
                             {Formula::Symbol(symbol.name), Formula::Literal(Integer{bound})}));
    };
    const bool never_negative =
        guards_.sizes[source->second].axis && declared_[source->second].symbol() != nullptr;
    if (symbol.min && (*symbol.min > 0 || !never_negative)) {
      require(">=", *symbol.min);
    }
    if (symbol.max) {
      require("<=", *symbol.max);
    }
  }

  void RequireGuard(const std::string& text) {
    Formula guard = Parse(text);
    if (const std::set<std::string> unknowns = Unknowns(guard); !unknowns.empty()) {
      Fail(ErrorCode::kUnsupported, "{} is not a size expression of the inputs, which have no {}",
           Quote(text), Quote(*unknowns.begin()));
    }
    Require(std::move(guard));
  }

  void DropUnusedDefinitions() {
    std::set<std::string> used;
    for (const Formula& condition : guards_.conditions) {
      used.merge(SymbolsOf(condition));
    }
    for (const Guards::Definition& definition : std::views::reverse(guards_.definitions)) {
      if (used.contains(definition.symbol)) {
        used.merge(SymbolsOf(definition.value));
      }
    }
    std::erase_if(guards_.definitions,
                  [&](const auto& each) { return !used.contains(each.symbol); });
  }

 private:
  void AddSize(const std::string& text, size_t input, std::optional<size_t> axis) {
    guards_.sizes.push_back({Format("{}{}", kSizeMark, declared_.size()), input, axis});
    declared_.push_back(Parse(text));
  }

  Formula Measured(size_t size) const { return Formula::Symbol(guards_.sizes[size].symbol); }

  std::set<std::string> Unknowns(const Formula& formula) const {
    std::set<std::string> symbols = SymbolsOf(formula);
    std::erase_if(symbols, [&](const std::string& symbol) { return sources_.contains(symbol); });
    return symbols;
  }

  void Define(size_t size) {
    const std::set<std::string> unknowns = Unknowns(declared_[size]);
    if (unknowns.size() != 1) {
      return;
    }
    const std::string& symbol = *unknowns.begin();
    if (std::optional<Formula> value = Solve(declared_[size], symbol, Measured(size))) {
      guards_.definitions.push_back({symbol, *std::move(value), size});
      sources_.emplace(symbol, size);
    }
  }

  void Require(Formula condition) {
    if (required_.insert(ToString(condition)).second) {
      guards_.conditions.push_back(std::move(condition));
    }
  }

  Guards& guards_;
  std::vector<Formula> declared_;          // For each of the sizes.
  std::map<std::string, size_t> sources_;  // The size that each symbol is solved from.
  std::set<std::string> required_;
};

[[noreturn]] void Refuse(const Guards& guards, const Function& function, const Formula& guard,
                         const SizeBindings& bindings) {
  const std::vector<std::string> names = InputNames(function);
  std::vector<std::string> values;
  for (const std::string& symbol : SymbolsOf(guard)) {
    if (const auto bound = bindings.find(symbol); bound != bindings.end()) {
      values.push_back(
          Format("{} = {}", guards.Describe(Formula::Symbol(symbol), names), bound->second));
    }
  }
  const auto inputs = MapTo<std::string>(function.body().inputs, [&](ValueId id) {
    return Format("{} as {}", Quote(function.values[id].name), ToString(function.values[id].type));
  });
  Fail(ErrorCode::kInvalidInput, "the guard {} fails{}{}. The model takes {}.",
       Escape(guards.Describe(guard, names)), values.empty() ? "" : " for ",
       Escape(Join(values, ", ")), Join(inputs, ", "));
}

}  // namespace

Guards::Guards(const Function& function) {
  GuardBuilder builder(*this);
  const std::vector<ValueId>& inputs = function.body().inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    builder.AddInput(function.values[inputs[i]].type, i);
  }
  builder.DefineSymbols();
  builder.RequireSizes();
  for (const SizeSymbol& symbol : function.symbols) {
    builder.RequireRange(symbol);
  }
  for (const std::string& guard : function.guards) {
    builder.RequireGuard(guard);
  }
  builder.DropUnusedDefinitions();
}

std::string Guards::Describe(const Formula& formula,
                             std::span<const std::string> input_names) const {
  return ToString(formula, [&](const std::string& symbol) {
    if (!symbol.starts_with(kSizeMark)) {
      return symbol;
    }
    const Size& size = sizes[std::stoul(symbol.substr(1))];
    const std::string& input = input_names[size.input];
    return size.axis ? Format("{}.shape[{}]", input, *size.axis) : input;
  });
}

void Guards::Check(const Function& function, std::span<const Shape> shapes) const {
  SizeBindings bindings;
  for (const Size& size : sizes) {
    if (const size_t axis = size.axis.value_or(0); axis < shapes[size.input].size()) {
      bindings.emplace(size.symbol, shapes[size.input][axis]);
    }
  }
  // A symbol that has no value fails the condition on the size that it comes from.
  for (const Definition& definition : definitions) {
    const std::optional<Number> value = Evaluate(definition.value, bindings);
    if (const std::optional<int64_t> whole = value ? ToInt64(*value) : std::nullopt) {
      bindings.emplace(definition.symbol, *whole);
    }
  }
  for (const Formula& condition : conditions) {
    if (!IsTrue(Evaluate(condition, bindings).value_or(Number()))) {
      Refuse(*this, function, condition, bindings);
    }
  }
}

std::vector<std::string> InputNames(const Function& function) {
  return MapTo<std::string>(function.body().inputs,
                            [&](ValueId id) { return function.values[id].name; });
}

}  // namespace gconv::ir
