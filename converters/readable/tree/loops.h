#pragma once

#include <functional>
#include <string>
#include <vector>

#include "converters/readable/tree/modules.h"

// Turns what is repeated for each item of a list of modules into a loop. That takes two passes,
// since two iterations are the same only if their variables have been given the same names.

namespace gconv::readable::tree {

// Wraps the statements for each item in a kFor, whose value is that item.
void MarkIterations(std::vector<Statement>& statements);

// Joins the consecutive ones that are the same into a loop, and unwraps the rest. `name_for` gives
// an unused name like the one that it is given.
void JoinIterations(std::vector<Statement>& statements, ModuleTree& modules,
                    const std::function<std::string(const std::string&)>& name_for);

}  // namespace gconv::readable::tree
