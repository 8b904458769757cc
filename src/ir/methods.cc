#include "ir/methods.h"

#include <algorithm>
#include <map>

#include "base/ranges.h"
#include "base/text.h"
#include "ir/verify_internal.h"

namespace gconv::ir {
namespace {

bool IsMethodName(std::string_view name) {
  constexpr std::string_view kDigits = "0123456789";
  constexpr std::string_view kAllowed =
      "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ_abcdefghijklmnopqrstuvwxyz";
  return !name.empty() && name.find_first_not_of(kAllowed) == std::string_view::npos &&
         name.find_first_of(kDigits) != 0 && !name.starts_with("__");
}

}  // namespace

bool HasMethods(const Module& module) {
  return std::ranges::any_of(module.functions, [&](const Function& function) {
    const bool is_forward = function.name.name == kForward || function.name.name.empty();
    return function.signature && (&function != module.main() || !is_forward);
  });
}

std::vector<std::string> MethodNames(const Module& module) {
  std::vector<std::string> names;
  for (const Function& function : module.functions) {
    if (function.role == Role::kMethod && (names.empty() || names.back() != function.name.name)) {
      names.push_back(function.name.name);
    }
  }
  return names;
}

std::vector<size_t> VariantsOf(const Module& module, std::string_view method) {
  std::vector<size_t> positions;
  for (size_t i = 0; i < module.functions.size(); ++i) {
    if (module.functions[i].role == Role::kMethod && module.functions[i].name.name == method) {
      positions.push_back(i);
    }
  }
  if (positions.empty()) {
    const auto names = MapTo<std::string>(MethodNames(module), Quote);
    Fail(ErrorCode::kInvalidInput, "there is no method {}. The model has {}.", Quote(method),
         names.empty() ? "none" : Join(names, ", "));
  }
  return positions;
}

bool IsForOtherMode(const Module& module, size_t function) {
  const Function& variant = module.functions[function];
  const auto has_mode = [&](const Function& other) {
    return other.mode != Mode::kAny && other.name == variant.name;
  };
  return variant.signature && has_mode(variant) &&
         std::ranges::find_if(module.functions, has_mode)->mode != variant.mode;
}

std::vector<size_t> InSavedMode(const Module& module) {
  std::vector<size_t> positions;
  for (size_t i = 0; i < module.functions.size(); ++i) {
    if (!IsForOtherMode(module, i)) {
      positions.push_back(i);
    }
  }
  return positions;
}

std::vector<size_t> InEvalMode(const Module& module) {
  std::vector<size_t> positions;
  for (size_t i = 0; i < module.functions.size(); ++i) {
    const auto is_preferred = [&](const Function& other) {
      return other.name == module.functions[i].name && other.mode == Mode::kEval;
    };
    if (module.functions[i].mode != Mode::kTrain ||
        std::ranges::none_of(module.functions, is_preferred)) {
      positions.push_back(i);
    }
  }
  return positions;
}

Module WithFunctions(const Module& module, std::span<const size_t> positions) {
  Module result = module;
  result.functions = MapTo<Function>(positions, [&](size_t i) { return module.functions[i]; });
  for (Example& example : result.examples) {
    example.function = std::ranges::find(positions, example.function) - positions.begin();
  }
  std::erase_if(result.examples,
                [&](const Example& example) { return example.function == positions.size(); });
  return result;
}

Module AsForward(const Module& module, std::span<const size_t> variants) {
  Module result = WithFunctions(module, variants);
  for (Function& function : result.functions) {
    function.name.name = kForward;
  }
  return result;
}

void VerifyMethods(const Module& module) {
  using internal::Require;
  const bool has_methods = HasMethods(module);
  for (const Example& example : module.examples) {
    Require(
        module.functions.empty() || example.function < (has_methods ? module.functions.size() : 1),
        "an example is of a method that does not exist");
  }
  if (!has_methods) {
    return;
  }
  std::map<std::string_view, size_t> variants;
  for (const Function& function : module.functions) {
    const std::string& name = function.name.name;
    Require(function.signature && function.role == Role::kMethod &&
                function.name == OpName{.name = name} && IsMethodName(name),
            "{} is not a method with a signature and an ASCII identifier for a name", Quote(name));
    Require(++variants[name] <= kMaxVariants, "the method {} has over {} variants", Quote(name),
            kMaxVariants);
    Require(variants.size() <= kMaxMethods, "it has over {} methods", kMaxMethods);
  }
  Require(MethodNames(module).size() == variants.size(), "a method's variants are not together");
  Require(!variants.contains(kForward) || module.main()->name.name == kForward,
          "forward is not its first method");
}

}  // namespace gconv::ir
