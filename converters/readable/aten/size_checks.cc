#include "converters/readable/aten/size_checks.h"

#include <algorithm>
#include <map>
#include <optional>

#include "base/error.h"
#include "base/ranges.h"
#include "base/text.h"
#include "converters/readable/syntax/layout.h"
#include "converters/readable/syntax/literals.h"
#include "converters/readable/syntax/names.h"
#include "ir/guards.h"
#include "ir/methods.h"
#include "ir/pytorch.h"

namespace gconv::readable::aten {
namespace {

// Returns nothing if gconv cannot check the guards. The model is still written, with a check that
// always fails.
std::optional<ir::Guards> PlanGuards(const ir::Function& function) {
  try {
    return ir::Guards(function);
  } catch (const Error&) {
    return std::nullopt;
  }
}

class SizeCheckPrinter {
 public:
  SizeCheckPrinter(const ir::Function& function, const std::vector<std::string>& variables)
      : function_(function) {
    for (const char* word : {"abs", "expect_tensor", "float", "int", "math", "max", "min",
                             "require", "round", "torch", "training"}) {
      namer_.Reserve(word);
    }
    for (const std::string& variable : variables) {
      inputs_.push_back(namer_.Claim(variable));
    }
  }

  SizeCheck Run() {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      CheckTensor(inputs_[i], function_.values[function_.body().inputs[i]].type);
    }
    if (const std::optional<ir::Guards> guards = PlanGuards(function_)) {
      CheckGuards(*guards);
    } else {
      Require("False", "a guard that gconv cannot check does");
    }
    const std::string& method = function_.name.name;
    return {method == ir::kForward ? "check_sizes" : "check_sizes_of_" + method, inputs_, body_};
  }

 private:
  void Emit(const Code& code) { body_.push_back(Lines(code, kIndentWidth)); }

  // A long condition is not repeated as the message, since the traceback shows it.
  void Require(const std::string& condition, const std::string& text) {
    Code call{"require(", {{condition}, {StringLiteral(text)}}, ")"};
    call.items.resize(kIndentWidth + OneLine(call).size() <= kLineWidth ? 2 : 1);
    Emit(call);
  }

  // The dtype, the rank and the fixed sizes.
  void CheckTensor(const std::string& input, const ir::Type& type) {
    const std::optional<std::string_view> dtype = ir::TorchName(type.dtype);
    if (!dtype && !type.shape) {
      return;
    }
    Code sizes{type.shape ? "[" : "None", {}, type.shape ? "]" : ""};
    for (const ir::Dim& size : type.shape.value_or(std::vector<ir::Dim>())) {
      const auto* fixed = std::get_if<int64_t>(&size);
      sizes.items.push_back({fixed != nullptr ? std::to_string(*fixed) : "None"});
    }
    Emit({"expect_tensor(",
          {{StringLiteral(input)}, {input}, {std::string(dtype.value_or("None"))}, sizes},
          ")"});
  }

  void CheckGuards(const ir::Guards& guards) {
    std::map<std::string, std::string> code;  // For each symbol.
    for (const ir::Guards::Size& size : guards.sizes) {
      code[size.symbol] = guards.Describe(ir::Formula::Symbol(size.symbol), inputs_);
    }
    const auto spell = [&](const std::string& symbol) { return code.at(symbol); };
    for (const ir::Guards::Definition& definition : guards.definitions) {
      if (definition.value.symbol() != nullptr) {
        code[definition.symbol] = spell(*definition.value.symbol());
        continue;
      }
      code[definition.symbol] = namer_.Claim(CleanName(definition.symbol, "size"));
      Emit({Format("{} = {}", spell(definition.symbol), ToString(definition.value, spell))});
    }
    for (const ir::Formula& condition : guards.conditions) {
      const std::string text = ToString(condition, spell);
      Require(text, text);
    }
  }

  const ir::Function& function_;
  Namer namer_;
  std::vector<std::string> inputs_;
  std::vector<std::string> body_;
};

}  // namespace

SupportDefinition SizeCheck::Definition() const {
  const Code header{Format("def {}(", name),
                    MapTo<Code>(parameters, [](auto& each) { return Code{each}; }), "):"};
  std::string text = Lines(header, 0) + Join(statements, "");
  text.pop_back();
  Names needs = Mentions(text);
  std::erase_if(needs, [](const auto& word) {
    return word != "expect_tensor" && word != "require" && word != "math";
  });
  return {name, std::move(text), std::move(needs)};
}

SizeCheck SizeCheckOf(const ir::Function& function, const std::vector<std::string>& variables) {
  return SizeCheckPrinter(function, variables).Run();
}

SizeCheck ForBothModes(std::string name, const SizeCheck& training, const SizeCheck& evaluating) {
  const auto [in_training, in_evaluating] =
      std::ranges::mismatch(training.statements, evaluating.statements);
  SizeCheck both{std::move(name), training.parameters, {training.statements.begin(), in_training}};
  both.parameters.emplace_back("training");
  const auto add_branch = [&](const std::string& condition, std::span<const std::string> rest) {
    for (const std::string& statement : rest) {
      both.statements.push_back(&statement == rest.data() ? Lines({condition}, kIndentWidth) : "");
      for (const std::string_view line : Split(statement, '\n')) {
        both.statements.back() += line.empty() ? "" : Lines({std::string(line)}, kIndentWidth);
      }
    }
  };
  add_branch("if training:", {in_training, training.statements.end()});
  add_branch("if not training:", {in_evaluating, evaluating.statements.end()});
  return both;
}

bool IsSizeCheck(std::string_view name) {
  return name == "check_sizes" || name.starts_with("check_sizes_of_");
}

}  // namespace gconv::readable::aten
