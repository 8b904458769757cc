#pragma once

#include <functional>
#include <string_view>

#include "converters/readable/tree/calls.h"

namespace gconv::readable::tree {

// Whether the file needs a word to keep its global meaning.
using IsReserved = std::function<bool(std::string_view)>;

// What the module's own code does in the call, as a person would write it: a result that is read
// once goes into the expression that reads it, a name is used again once it is free, and repeated
// statements are a loop. The operators still run in the same order. Its children must have their
// methods already.
Definition BodyOf(const Call& call, ModuleTree& modules, const IsReserved& is_reserved);

}  // namespace gconv::readable::tree
