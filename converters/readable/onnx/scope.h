#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <unordered_map>
#include <variant>

#include "converters/readable/syntax/syntax.h"
#include "ir/datum.h"

namespace gconv::readable::onnx {

// What `Opset(domain, version)` makes.
struct OpsetHandle {
  std::string domain;
  std::optional<int64_t> version;
};

// An input that may be left out, until `name = default(name, ...)` makes a value of it.
struct OptionalInput {
  ir::ValueId value;
};

// A nested function, until a call takes it as a region.
struct UnusedFunction {
  const Definition* definition;
};

// What a variable holds. std::monostate means that it holds nothing that may be read.
using Binding = std::variant<std::monostate, ir::ValueId, OpsetHandle, OptionalInput,
                             UnusedFunction, ir::AttributeRef>;

// The variables of one function, under Python's rules: a name that is bound anywhere in a function
// is its own from the first line on, and a nested function sees the others as they are when it is
// called. Failures throw SourceError.
class Scope {
 public:
  Scope(const Definition& function, const Scope* outer);

  // Only a value may be replaced.
  void Bind(const std::string& name, size_t offset, Binding binding);

  // Whether the next Bind of `name` is its last.
  bool BindsOnceMore(const std::string& name) const;

  const Binding& Find(const Expression& name) const;

  // The binding of one of this function's own variables, or null. Changing it is not a Bind.
  Binding* FindOwn(const std::string& name);

 private:
  struct Variable {
    Binding binding;
    size_t bindings_left = 0;
  };

  void Declare(const std::string& name, size_t offset);
  void DeclareTargets(const Expression& target);

  const Scope* outer_;
  std::unordered_map<std::string, Variable> variables_;
};

}  // namespace gconv::readable::onnx
