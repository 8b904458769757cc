#include "converters/readable/aten/size_checks.h"

#include <map>
#include <optional>

#include "base/error.h"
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
                             "require", "round", "torch"}) {
      namer_.Reserve(word);
    }
    for (const std::string& variable : variables) {
      inputs_.push_back(namer_.Claim(variable));
    }
  }

  std::string Run() {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      CheckTensor(inputs_[i], function_.values[function_.body().inputs[i]].type);
    }
    if (const std::optional<ir::Guards> guards = PlanGuards(function_)) {
      CheckGuards(*guards);
    } else {
      Require("False", "a guard that gconv cannot check does");
    }
    if (body_.empty()) {
      return "";
    }
    Code header{Format("def {}(", SizeCheckName(function_)), {}, "):"};
    for (const std::string& input : inputs_) {
      header.items.push_back({input});
    }
    body_.pop_back();
    return Lines(header, 0) + body_;
  }

 private:
  void Emit(const Code& code) { body_ += Lines(code, kIndentWidth); }

  void Require(const std::string& condition, const std::string& text) {
    Emit({"require(", {{condition}, {StringLiteral(text)}}, ")"});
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
  std::string body_;
};

}  // namespace

std::string SizeChecks(const ir::Function& function, const std::vector<std::string>& variables) {
  return SizeCheckPrinter(function, variables).Run();
}

std::string SizeCheckName(const ir::Function& function) {
  const std::string& method = function.name.name;
  return method == ir::kForward ? "check_sizes" : "check_sizes_of_" + method;
}

bool IsSizeCheck(std::string_view name) {
  return name == "check_sizes" || name.starts_with("check_sizes_of_");
}

}  // namespace gconv::readable::aten
