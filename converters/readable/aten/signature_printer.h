#pragma once

#include <string>
#include <vector>

#include "converters/readable/aten/data.h"
#include "converters/readable/aten/size_checks.h"
#include "converters/readable/aten/support.h"
#include "converters/readable/aten/variables.h"
#include "converters/readable/file/weights_file.h"

namespace gconv::readable::aten {

inline constexpr size_t kBodyIndent = 2 * kIndentWidth;

struct PrintedSignature {
  std::string header;    // The line `def forward(...):`.
  std::string prologue;  // Takes the arguments apart, and checks them.
  SizeCheck size_check;
  std::vector<SupportDefinition> definitions;  // Besides that.
};

// Gives each input its variable, and `weights` what the code leaves out.
PrintedSignature PrintSignature(const ir::Function& function, Variables& variables,
                                WeightsWriter& weights);

}  // namespace gconv::readable::aten
