#pragma once

#include <functional>
#include <string>

#include "converters/readable/syntax/layout.h"
#include "ir/function.h"

// The code that reads back as one node, with its very overload and arguments.

namespace gconv::readable::aten {

using ValuePrinter = std::function<std::string(ir::ValueId)>;
// Prints a region as a nested function like `hint`, and returns its name. With `bare`, one result
// is returned alone.
using RegionPrinter = std::function<Code(ir::GraphId, const std::string& hint, bool bare)>;

struct CallCode {
  Code code;
  bool unpacks;  // Whether it gives a sequence, even of one result.
};

CallCode ExactCall(const ir::Function& function, const ir::Node& node, const ValuePrinter& value,
                   const RegionPrinter& region);

// What follows `with`, for a node that IsWithBlock.
Code ContextCode(const ir::Node& mode);

}  // namespace gconv::readable::aten
