#include "converters/readable/onnx/scope.h"

#include <utility>

#include "converters/readable/syntax/lexer.h"
#include "converters/readable/syntax/names.h"
#include "converters/readable/syntax/source_error.h"

namespace gconv::readable::onnx {

Scope::Scope(const Definition& function, const Scope* outer) : outer_(outer) {
  for (const Parameter& parameter : function.parameters) {
    if (variables_.contains(parameter.name)) {
      FailAt(parameter.offset, "there is another parameter called `{}`", parameter.name);
    }
    const bool is_self = outer == nullptr && &parameter == function.parameters.data();
    if (!is_self) {
      Declare(parameter.name, parameter.offset);
    }
  }
  for (const Statement& statement : function.body) {
    for (const Definition& nested : statement.definition) {
      Declare(nested.name, nested.offset);
    }
    if (statement.target && statement.value) {
      DeclareTargets(*statement.target);
    }
  }
}

void Scope::Declare(const std::string& name, size_t offset) {
  if (!IsIdentifier(name) || IsReservedGlobal(name) || name == "_") {
    FailAt(offset, "`{}` has a meaning of its own; choose another name", name);
  }
  ++variables_[name].bindings_left;
}

void Scope::DeclareTargets(const Expression& target) {
  if (target.form == Form::kName && target.text != "_") {
    Declare(target.text, target.offset);
  } else if (target.form == Form::kTuple) {
    for (const Expression& item : target.items) {
      DeclareTargets(item);
    }
  }
}

void Scope::Bind(const std::string& name, size_t offset, Binding binding) {
  Variable& variable = variables_.at(name);
  const auto is_value = [](const Binding& any) { return std::holds_alternative<ir::ValueId>(any); };
  if (variable.binding.index() != 0 && !(is_value(variable.binding) && is_value(binding))) {
    FailAt(offset, "`{}` is in use, and only a value may take the name of another", name);
  }
  variable.binding = std::move(binding);
  --variable.bindings_left;
}

bool Scope::BindsOnceMore(const std::string& name) const {
  return variables_.at(name).bindings_left == 1;
}

const Binding& Scope::Find(const Expression& name) const {
  for (const Scope* scope = this; scope != nullptr; scope = scope->outer_) {
    if (const auto found = scope->variables_.find(name.text); found != scope->variables_.end()) {
      const Variable& variable = found->second;
      if (variable.binding.index() == 0 && variable.bindings_left > 0) {
        FailAt(name.offset, "`{}` is read before it is assigned", name.text);
      }
      return variable.binding;
    }
  }
  FailAt(name.offset, "`{}` is not a variable here", name.text);
}

Binding* Scope::FindOwn(const std::string& name) {
  const auto found = variables_.find(name);
  return found == variables_.end() ? nullptr : &found->second.binding;
}

}  // namespace gconv::readable::onnx
