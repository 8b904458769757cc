#include "converters/readable/aten/modes.h"

#include <string>

#include "base/format.h"
#include "ir/methods.h"

namespace gconv::readable::aten {
namespace {

std::string NameForMode(const std::string& method, ir::Mode mode) {
  return Format("{}_in_{}_mode", method, ToString(mode));
}

}  // namespace

ir::Module WithDistinctMethodNames(const ir::Module& module) {
  ir::Module renamed = module;
  for (size_t i = 0; i < module.functions.size(); ++i) {
    if (ir::Function& function = renamed.functions[i]; ir::IsForOtherMode(module, i)) {
      function.name.name = NameForMode(function.name.name, function.mode);
    }
  }
  return renamed;
}

bool IsVariantOf(const ir::Function& method, const ir::Function& next) {
  return method.mode != ir::Mode::kAny && next.mode != ir::Mode::kAny && next.mode != method.mode &&
         next.name.name == NameForMode(method.name.name, next.mode);
}

void RestoreMethodNames(ir::Module& module) {
  for (size_t i = 1; i < module.functions.size(); ++i) {
    if (IsVariantOf(module.functions[i - 1], module.functions[i])) {
      module.functions[i].name = module.functions[i - 1].name;
    }
  }
}

}  // namespace gconv::readable::aten
