#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "converters/readable/aten/budget.h"
#include "converters/readable/aten/ir_builder.h"
#include "converters/readable/file/weights_file.h"
#include "converters/readable/syntax/syntax.h"

namespace gconv::readable::aten {

// The first statements of `forward`, which take its arguments apart.
struct Prologue {
  std::vector<ir::Parameter> parameters;
  std::vector<std::pair<std::string, ir::Datum>> variables;  // As they are at its end.
  size_t length = 0;
};

// Adds the function's inputs. A parameter is one input unless its record or these statements show
// it to be a container or a constant. Throws SourceError.
Prologue ReadPrologue(const Definition& forward, IrBuilder& builder, WeightsReader& weights,
                      MemoryBudget& budget);

}  // namespace gconv::readable::aten
