#pragma once

#include <optional>

#include "converters/python/syntax.h"
#include "ir/formula.h"

namespace gconv::python {

// A size as PyTorch prints it in an annotation. Nothing if no formula can say it.
std::optional<ir::Formula> ToFormula(const Expression& size);

}  // namespace gconv::python
