#pragma once

#include "converters/python/sections.h"
#include "converters/python/weights_file.h"
#include "ir/module.h"

namespace gconv::python {

// Prints a module that has passed CheckSupported, and gives `weights` all that the code leaves out.
Sections PrintOnnx(const ir::Module& module, WeightsWriter& weights);

}  // namespace gconv::python
