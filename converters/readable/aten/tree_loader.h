#pragma once

#include "converters/readable/file/support_code.h"
#include "converters/readable/file/weights_file.h"
#include "converters/readable/tree/modules.h"
#include "ir/module.h"

namespace gconv::readable::aten {

struct TreeLoader {
  SupportDefinition load;
  bool needs_check;  // Whether the code has anything built in, for `check_module` to watch.
};

// The function `load` for a tree that has been printed. It gives `weights` what that reads besides
// the state.
TreeLoader LoaderFor(const ir::Module& module, tree::ModuleTree& modules, WeightsWriter& weights);

}  // namespace gconv::readable::aten
