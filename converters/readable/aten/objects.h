#pragma once

#include <string>
#include <unordered_map>
#include <variant>

#include "converters/readable/aten/operations.h"
#include "converters/readable/syntax/syntax.h"

// What an expression evaluates to while code is read. Most are a Datum, whose ValueIds refer to the
// graph.

namespace gconv::readable::aten {

struct Environment;

// A variable before its first assignment, or after `del`.
struct Unbound {};

// A name that no function binds, with any members, such as "torch.nn.functional.relu".
struct Global {
  std::string name;
};

// `self`, whose name is empty, or what is reached from it.
struct Member {
  std::string name;
  const Class* owner;
};

// A nested function and the variables that it sees, or the `forward` of a nested class.
struct Closure {
  const Definition* definition;
  const Environment* outer;
  const Class* owner = nullptr;
};

// `tensor.name`, until it is called.
struct Method {
  ir::ValueId tensor;
  std::string name;
};

// `tensor.shape`.
struct Sizes {
  ir::ValueId tensor;
};

// What `_enter_autocast` returns.
struct Entered {
  NodeRef mode;
};

using Object =
    std::variant<Unbound, ir::Datum, Results, Global, Member, Closure, Method, Sizes, Entered>;

// The variables of one function. A name that is bound anywhere in it is its own from the first line
// on, and a nested function sees the others as they are when it is called.
struct Environment {
  const Environment* outer = nullptr;
  std::unordered_map<std::string, Object> variables;
};

}  // namespace gconv::readable::aten
