#pragma once

#include "ir/formula.h"

namespace gconv::ir {

inline std::optional<double> EvaluateFormula(std::string_view text, const SizeBindings& bindings) {
  const std::optional<int64_t> size = EvaluateSize(text, bindings);
  return size ? std::optional(static_cast<double>(*size)) : std::nullopt;
}

}  // namespace gconv::ir
