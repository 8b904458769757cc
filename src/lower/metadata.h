#pragma once

#include <string>

#include "ir/module.h"

namespace gconv::lower {

// What ONNX has no place for, as JSON under the keys that docs/reference/lowering.md lists: the
// compile settings, the conditions on sizes, and the other names of tied weights.
ir::Properties DescribeForOnnx(const ir::Module& source, bool with_guards);

// The compile settings alone, as a JSON list.
std::string CompileSettingsJson(const ir::Module& module);

}  // namespace gconv::lower
