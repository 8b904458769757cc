#include "converters/readable/aten/conditions.h"

#include <algorithm>
#include <map>

#include "base/ranges.h"
#include "base/text.h"
#include "converters/readable/aten/data.h"
#include "converters/readable/aten/variables.h"
#include "ir/guards.h"
#include "ir/pytorch.h"

namespace gconv::readable::aten {
namespace {

// Two that have one subject and differ cannot both hold.
struct Requirement {
  std::string subject;
  std::string test;
};

class RequirementFinder {
 public:
  RequirementFinder(const ir::Function& function, std::span<const std::string> parameters)
      : function_(function) {
    for (size_t i = 0; i < std::min(parameters.size(), function.signature->parameters.size());
         ++i) {
      AddArgument(function.signature->parameters[i].tree, parameters[i]);
    }
    AddModes();
    AddGuards();
  }

  std::vector<Requirement> Take() && { return std::move(found_); }

 private:
  void AddEquality(const std::string& subject, const std::string& value) {
    found_.push_back({subject, Format("{} == {}", subject, value)});
  }

  void AddArgument(const ir::Datum& tree, const std::string& code) {
    size_t inputs = 0;
    ir::ForEachLeaf<ir::ValueId>(tree, [&](auto) { ++inputs; });
    if (const auto* id = tree.As<ir::ValueId>()) {
      AddInput(function_.values[*id].type, inputs_[*id] = code);
    } else if (inputs > 0) {
      AddContainer(*tree.As<ir::Collection>(), code);
    } else if (const std::string value = OneLine(DataCode(tree)); tree.Is<std::string>()) {
      AddEquality(code, value);
    } else {
      const bool is_unique = tree.Is<ir::None>() || tree.Is<bool>();
      found_.push_back({code, is_unique ? Format("{} is {}", code, value)
                                        : Format("is_same({}, {})", code, value)});
    }
  }

  void AddContainer(const ir::Collection& container, const std::string& code) {
    found_.push_back({code + " itself", code + " is not None"});
    if (container.kind != ir::CollectionKind::kObject) {
      AddEquality(Format("len({})", code), std::to_string(container.items.size()));
    }
    for (size_t i = 0; i < container.items.size(); ++i) {
      std::string item = Format("{}[{}]", code, i);
      if (container.kind == ir::CollectionKind::kDict) {
        item = Format("{}.get({})", code, OneLine(DataCode(container.keys[i])));
      } else if (container.kind == ir::CollectionKind::kObject &&
                 container.keys[i].Is<std::string>()) {
        item = MemberCode(code, *container.keys[i].As<std::string>());
      }
      AddArgument(container.items[i], item);
    }
  }

  void AddInput(const ir::Type& type, const std::string& code) {
    if (ir::IsNumber(type)) {
      return;
    }
    found_.push_back({code, Format("torch.is_tensor({})", code)});
    if (const std::optional<std::string_view> dtype = ir::TorchName(type.dtype)) {
      AddEquality(code + ".dtype", std::string(*dtype));
    }
    if (!type.shape) {
      return;
    }
    AddEquality(code + ".dim()", std::to_string(type.shape->size()));
    for (size_t axis = 0; axis < type.shape->size(); ++axis) {
      if (const auto* size = std::get_if<int64_t>(&(*type.shape)[axis])) {
        AddEquality(Format("{}.shape[{}]", code, axis), std::to_string(*size));
      }
    }
  }

  void AddModes() {
    for (const ir::Node& node : function_.body().nodes) {
      const std::string_view sign = node.inputs == std::vector<ir::Datum>{true} ? "" : "not ";
      if (node.op.name == "check_grad_mode" || node.op.name == "check_inference_mode") {
        const std::string_view mode = node.op.name == "check_grad_mode" ? "grad" : "inference_mode";
        found_.push_back({node.op.name, Format("{}torch.is_{}_enabled()", sign, mode)});
      }
    }
  }

  void AddGuards() {
    const ir::Guards guards(function_);
    const auto inputs =
        MapTo<std::string>(function_.body().inputs, [&](auto id) { return inputs_[id]; });
    std::map<std::string, std::string> code;  // For each symbol.
    const auto spell = [&](const std::string& symbol) { return code.at(symbol); };
    for (const ir::Guards::Size& size : guards.sizes) {
      code[size.symbol] = guards.Describe(ir::Formula::Symbol(size.symbol), inputs);
    }
    for (const ir::Guards::Definition& definition : guards.definitions) {
      code[definition.symbol] = Format("({})", ToString(definition.value, spell));
    }
    for (const ir::Formula& condition : guards.conditions) {
      const std::string text = Format("({})", ToString(condition, spell));
      found_.push_back({text, text});
    }
  }

  const ir::Function& function_;
  std::map<ir::ValueId, std::string> inputs_;
  std::vector<Requirement> found_;
};

}  // namespace

std::string ConditionOf(std::span<const ir::Function> variants,
                        std::span<const std::string> parameters) {
  auto rivals = MapTo<std::vector<Requirement>>(
      variants, [&](auto& variant) { return RequirementFinder(variant, parameters).Take(); });
  const std::vector<Requirement> own = std::move(rivals[0]);
  rivals.erase(rivals.begin());
  std::vector<std::string> tests;
  for (const Requirement& requirement : own) {
    const auto shares = [&](const std::vector<Requirement>& rival) {
      return std::ranges::count(rival, requirement.test, &Requirement::test) > 0;
    };
    if (!std::ranges::all_of(rivals, shares)) {
      tests.push_back(requirement.test);
    }
    std::erase_if(rivals, [&](const std::vector<Requirement>& rival) {
      return !shares(rival) &&
             std::ranges::count(rival, requirement.subject, &Requirement::subject) > 0;
    });
  }
  if (tests.empty()) {
    Fail(ErrorCode::kUnsupported, "no condition tells a variant from those that follow it");
  }
  return Join(tests, " and ");
}

}  // namespace gconv::readable::aten
