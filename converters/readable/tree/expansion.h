#pragma once

#include <functional>
#include <string>
#include <vector>

#include "converters/readable/tree/instances.h"

namespace gconv::readable::tree {

// Which way a method takes through its `if` statements.
struct Path {
  // Of the module at a path. It is asked only where the code reads `self.training`.
  std::function<bool(const std::string&)> is_training;
  // The conditions that choose among the method's variants, in order. The last variant has none.
  std::vector<std::string> conditions;
  size_t variant = 0;
};

// Returns a method of the root as flat code, in which loops are unrolled, branches are taken, and
// the calls of submodules are inlined. Weights are written by their paths from the root, and each
// statement has its origin. What cannot be followed exactly throws SourceError.
Definition Expand(const Instance& root, const Definition& method, const Path& path,
                  Allowance& allowance);

// The expression for a dotted path, such as `self.layer1[0].conv1.weight`.
Expression PathFromSelf(std::string_view path);

}  // namespace gconv::readable::tree
