#pragma once

#include "converters/readable/file/sections.h"
#include "converters/readable/file/weights_file.h"
#include "ir/module.h"

namespace gconv::readable {

// Prints a module that has passed CheckSupported, and gives `weights` all that the code leaves out.
Sections PrintOnnx(const ir::Module& module, WeightsWriter& weights);

}  // namespace gconv::readable
