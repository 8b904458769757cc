#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "converters/readable/file/support_code.h"
#include "converters/readable/syntax/layout.h"
#include "ir/function.h"

namespace gconv::readable::aten {

// The support function `check_sizes`, which takes the graph's inputs and raises unless they have
// the declared dtypes and sizes and pass the guards.
struct SizeCheck {
  std::string name;  // Each method has its own.
  std::vector<std::string> parameters;
  std::vector<std::string> statements;  // None, if there is nothing to check.

  SupportDefinition Definition() const;
};

// `variables` are what `forward` calls the inputs.
SizeCheck SizeCheckOf(const ir::Function& function, const std::vector<std::string>& variables);

// One check for both modes, with a last parameter `training`. The two have the same parameters.
SizeCheck ForBothModes(std::string name, const SizeCheck& training, const SizeCheck& evaluating);

bool IsSizeCheck(std::string_view name);

}  // namespace gconv::readable::aten
