#include "converters/readable/tree/instances.h"

#include <algorithm>
#include <utility>

#include "base/ranges.h"
#include "base/text.h"
#include "converters/readable/syntax/literals.h"
#include "converters/readable/syntax/parser.h"
#include "converters/readable/syntax/source_error.h"
#include "converters/readable/syntax/unparser.h"
#include "ir/verify.h"

namespace gconv::readable::tree {
namespace {

using Constants = std::map<std::string, Expression>;

// "Linear" for `nn.Linear`, and "" for what is not in torch.nn.
std::string NameInNn(const Expression& callee) {
  const bool is_in_nn = callee.form == Form::kMember &&
                        (callee.items[0].IsName("nn") || callee.items[0].IsMember("torch", "nn"));
  return is_in_nn ? callee.text : "";
}

// Only a constant may have a name, since a module with two would be shared.
Expression RequireConstant(Expression value) {
  if (!IsConstant(value)) {
    FailAt(value.offset, "expected a constant");
  }
  return value;
}

std::optional<Placeholder> ReadPlaceholder(const Expression& value) {
  if (value.form != Form::kCall || value.items.size() < 2) {
    return std::nullopt;
  }
  if (NameInNn(value.items[0]) == "Parameter") {
    std::optional<Placeholder> parameter = ReadPlaceholder(value.items[1]);
    return parameter ? std::optional(Placeholder{parameter->shape, value.offset, true}) : parameter;
  }
  if (!value.items[0].IsMember("torch", "empty")) {
    return std::nullopt;
  }
  const Expression& first = value.items[1];
  const bool is_spread = first.form != Form::kTuple && first.form != Form::kList;
  Placeholder placeholder{.offset = value.offset};
  for (const Expression& size : is_spread ? std::span(value.items).subspan(1) : first.items) {
    if (size.form != Form::kKeyword) {
      placeholder.shape.push_back(ReadInteger(size).value_or(-1));
    }
  }
  return placeholder;
}

class Constructor {
 public:
  Constructor(const Classes& classes, const Layers& layers, Allowance& allowance)
      : classes_(classes), layers_(layers), allowance_(allowance) {}

  Instance Build(const Expression& call, std::string path) {
    allowance_.Spend(1 + path.size(), call.offset);
    if (call.form != Form::kCall || ++depth_ > ir::kMaxNesting) {
      FailAt(call.offset, "expected a module, at most {} deep", ir::kMaxNesting);
    }
    Instance instance{std::move(path), call.offset, nullptr, NameInNn(call.items[0])};
    const auto own = classes_.find(DottedName(call.items[0]));
    if (own != classes_.end()) {
      instance.definition = &own->second;
      instance.is_list = own->second.base == "Sequential";
      Initialize(instance, call);
    } else if (const std::optional<Layer> layer = layers_.Find(instance.standard_name)) {
      instance.definition = layer->definition;
      instance.attributes["dims"] = NumberOf(layer->dims);
      InitializeLayer(instance, call);
    } else {
      FillContainer(instance, call);
    }
    --depth_;
    return instance;
  }

 private:
  void FillContainer(Instance& container, const Expression& call) {
    const std::string& name = container.standard_name;
    const Expression& last = call.items.back();
    container.is_list = name != "ModuleDict";
    if (name == "Sequential" || (name == "ModuleList" && call.items.size() == 1)) {
      Append(container, std::span(call.items).subspan(1));
    } else if (name == "ModuleList" && call.items.size() == 2 && last.form == Form::kList) {
      Append(container, last.items);
    } else if (name == "ModuleDict" && call.items.size() == 2 && last.form == Form::kDict) {
      for (size_t i = 0; i < last.items.size(); i += 2) {
        Set(container, last.items[i].text, last.items[i + 1]);
      }
    } else {
      FailAt(call.offset,
             "gconv cannot tell what this makes. It knows the classes in this file, "
             "torch.nn's common layers, torch.empty and constants");
    }
  }

  void Append(Instance& list, std::span<const Expression> items) {
    for (const Expression& item : items) {
      const std::string name = std::to_string(list.children.size());
      list.children[name] = std::make_unique<Instance>(Build(item, JoinPath(list.path, name)));
    }
  }

  // An error in a layer's own code is shown at its call.
  void InitializeLayer(Instance& layer, const Expression& call) {
    try {
      Initialize(layer, call);
    } catch (const SourceError& error) {
      FailAt(call.offset, "{}", error.what());
    }
    for (auto& [name, tensor] : layer.tensors) {
      tensor.offset = call.offset;
    }
  }

  void Initialize(Instance& instance, const Expression& call) {
    const Definition* method = FindMethod(*instance.definition, "__init__");
    Constants names = BindArguments(method != nullptr ? *method : Definition(), call);
    for (const auto& [name, value] : names) {
      RequireConstant(value);
      if (!instance.standard_name.empty()) {
        instance.attributes[name] = value;
      }
    }
    if (method != nullptr) {
      Run(method->body, instance, names);
    }
  }

  void Run(std::span<const Statement> statements, Instance& self, Constants& names) {
    for (const Statement& statement : statements) {
      if (!statement.value || statement.kind == Statement::Kind::kWith) {
        FailAt(statement.offset, "`__init__` may only add members");
      }
      const Expression value = Evaluate(*statement.value, self, names);
      if (statement.kind == Statement::Kind::kIf) {
        Run(Decide(value) ? statement.block : statement.otherwise, self, names);
      } else if (statement.kind == Statement::Kind::kFor) {
        FailAt(statement.offset, "write a list of modules as a comprehension");
      } else if (!statement.target) {
        RunCall(value, self);
      } else if (statement.target->form == Form::kName) {
        names[statement.target->text] = RequireConstant(value);
      } else if (statement.target->IsMember("self", statement.target->text)) {
        Set(self, statement.target->text, value);
      } else {
        FailAt(statement.offset, "only a variable, or an attribute of `self`, may be assigned to");
      }
    }
  }

  void RunCall(const Expression& call, Instance& self) {
    const Expression& callee = call.form == Form::kCall ? call.items[0] : call;
    const bool registers = callee.IsMember("self", "add_module") ||
                           callee.IsMember("self", "register_buffer") ||
                           callee.IsMember("self", "register_parameter");
    if (registers && call.items.size() >= 3 && call.items[1].form == Form::kString) {
      Set(self, call.items[1].text, call.items[2]);
    } else if (callee.text == "__init__" && callee.items.size() == 1 &&
               callee.items[0].IsCallOf("super") && (self.is_list || call.items.size() == 1)) {
      Append(self, std::span(call.items).subspan(1));
    } else if (call.IsCallOf("supports") && !self.standard_name.empty()) {
      if (!Decide(call.items[1])) {
        FailAt(call.offset, "gconv does not know this layer with these arguments");
      }
    } else {
      FailAt(call.offset, "`__init__` may only add members");
    }
  }

  void Set(Instance& self, const std::string& name, const Expression& value) {
    self.attributes.erase(name);
    self.tensors.erase(name);
    self.children.erase(name);
    if (const std::optional<Placeholder> tensor = ReadPlaceholder(value)) {
      self.tensors[name] = *tensor;
    } else if (IsConstant(value)) {
      self.attributes[name] = value;
    } else {
      self.children[name] = std::make_unique<Instance>(Build(value, JoinPath(self.path, name)));
    }
  }

  static bool Decide(const Expression& condition) {
    const std::optional<bool> truth = TruthOf(condition);
    if (!truth) {
      FailAt(condition.offset, "this condition must be a constant");
    }
    return *truth;
  }

  // Puts in the constants. Calls of classes stay calls.
  Expression Evaluate(const Expression& expression, const Instance& self, Constants& names) {
    const std::vector<Expression>& items = expression.items;
    const auto evaluate = [&](const Expression& item) { return Evaluate(item, self, names); };
    const bool is_attribute = expression.IsMember("self", expression.text);
    const Constants& known = is_attribute ? self.attributes : names;
    if (const auto found = known.find(expression.text);
        found != known.end() && (is_attribute || expression.form == Form::kName)) {
      return allowance_.Copy(found->second, expression.offset);
    }
    if (expression.form == Form::kConditional) {
      return evaluate(items[Decide(evaluate(items[1])) ? 0 : 2]);
    }
    allowance_.Spend(1, expression.offset);
    if (expression.form != Form::kComprehension) {
      return Fold({expression.form, expression.offset, expression.text,
                   MapTo<Expression>(items, evaluate), expression.bytes},
                  allowance_);
    }
    const Expression sequence = evaluate(items[1]);
    if (sequence.form != Form::kList && sequence.form != Form::kTuple) {
      FailAt(sequence.offset, "expected a range, or a list of constants");
    }
    Constants inner = names;
    allowance_.Spend(names.size(), expression.offset);
    return {Form::kList, expression.offset, "",
            MapTo<Expression>(sequence.items, [&](const Expression& item) {
              inner[expression.text] = RequireConstant(item);
              return Evaluate(items[0], self, inner);
            })};
  }

  const Classes& classes_;
  const Layers& layers_;
  Allowance& allowance_;
  int depth_ = 0;
};

}  // namespace

Instance Instantiate(const Expression& call, const Classes& classes, const Layers& layers,
                     Allowance& allowance) {
  return Constructor(classes, layers, allowance).Build(call, "");
}

std::map<std::string, Expression> BindArguments(const Definition& method, const Expression& call) {
  const std::span<const Parameter> parameters =
      std::span(method.parameters).subspan(method.parameters.empty() ? 0 : 1);
  std::map<std::string, Expression> bound;
  for (const Expression& argument : std::span(call.items).subspan(1)) {
    const bool is_keyword = argument.form == Form::kKeyword;
    const size_t position =
        is_keyword
            ? std::ranges::find(parameters, argument.text, &Parameter::name) - parameters.begin()
            : bound.size();
    if (position >= parameters.size() || (!is_keyword && parameters[position].keyword_only) ||
        argument.form == Form::kStarred ||
        !bound.emplace(parameters[position].name, is_keyword ? argument.items[0] : argument)
             .second) {
      FailAt(argument.offset, "gconv knows no parameter for this argument");
    }
  }
  for (const Parameter& parameter : parameters) {
    if (parameter.default_value) {
      bound.emplace(parameter.name, RequireConstant(*parameter.default_value));
    } else if (!bound.contains(parameter.name)) {
      FailAt(call.offset, "this call lacks its `{}`", parameter.name);
    }
  }
  return bound;
}

std::map<std::string, const Instance*> AllInstances(const Instance& root) {
  std::map<std::string, const Instance*> all;
  for (std::vector<const Instance*> pending = {&root}; !pending.empty();) {
    const Instance* instance = pending.back();
    pending.pop_back();
    all[instance->path] = instance;
    for (const auto& [name, child] : instance->children) {
      pending.push_back(child.get());
    }
  }
  return all;
}

std::string JoinPath(std::string_view path, std::string_view name) {
  return Format("{}{}{}", path, path.empty() || name.empty() ? "" : ".", name);
}

}  // namespace gconv::readable::tree
