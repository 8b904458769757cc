#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/shape.h"
#include "converters/readable/tree/constants.h"
#include "converters/readable/tree/layers.h"

// The modules that a file's `__init__` methods would build. Failures throw SourceError.

namespace gconv::readable::tree {

// A tensor that the weights file is to fill in.
struct Placeholder {
  Shape shape;
  size_t offset;
  bool is_parameter = false;
};

struct Instance {
  std::string path;
  size_t offset = 0;                  // Of the call that makes it.
  const Class* definition = nullptr;  // Null for one of torch.nn's containers.
  std::string standard_name;          // Its class's, if that is torch.nn's.
  bool is_list = false;
  std::map<std::string, Expression> attributes;
  std::map<std::string, Placeholder> tensors;
  std::map<std::string, std::unique_ptr<Instance>> children;
};

using Classes = std::map<std::string, Class>;

// The instance refers to `classes` and `layers`.
Instance Instantiate(const Expression& call, const Classes& classes, const Layers& layers,
                     Allowance& allowance);

// Each parameter's argument in a call of a method, whose first parameter is `self`.
std::map<std::string, Expression> BindArguments(const Definition& method, const Expression& call);

// The instance and all that is in it, by path.
std::map<std::string, const Instance*> AllInstances(const Instance& root);

// A dotted path, one name longer.
std::string JoinPath(std::string_view path, std::string_view name);

}  // namespace gconv::readable::tree
