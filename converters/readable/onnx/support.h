#pragma once

#include <cstddef>
#include <set>
#include <string>
#include <string_view>

#include "ir/graph.h"

// The support code is all that a file holds besides its model: `load`, and the operators' helpers.
// It comes from the Python files in the folder `support`.

namespace gconv::readable {

struct Support {
  std::string imports;
  std::string definitions;
};

// The core, with the helpers that there are of the names in `operators`, and all that those need.
Support SupportFor(const std::set<std::string>& operators);

// What the helper of one of ONNX's operators is called, if it has one.
std::string HelperName(const ir::OpName& op);

// What a helper's text shows that it may accept. It raises for anything else.
struct Helper {
  size_t most_inputs = 0;
  std::set<std::string_view> keywords;
  std::set<std::string_view> strings;  // The literals in it, and in all that it needs.
};

// Null if there is none.
const Helper* FindHelper(std::string_view name);

}  // namespace gconv::readable
