#pragma once

#include <optional>

#include "converters/readable/syntax/syntax.h"
#include "ir/formula.h"

namespace gconv::readable {

// A size as PyTorch prints it in an annotation. Nothing if no formula can say it.
std::optional<ir::Formula> ToFormula(const Expression& size);

}  // namespace gconv::readable
