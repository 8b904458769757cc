#pragma once

#include <string>

#include "converters/readable/aten/substitutes.h"
#include "converters/readable/aten/variables.h"
#include "converters/readable/file/weights_file.h"

namespace gconv::readable::aten {

// The statements of `forward` that follow its prologue, and their records. If an argument is
// donated, each variable is deleted after its last use.
std::string PrintBody(const ir::Function& function, const ir::State& state, Variables& variables,
                      SubstituteWriter& substitutes, WeightsWriter& weights);

}  // namespace gconv::readable::aten
