#pragma once

#include <nanobind/nanobind.h>

namespace gconv::extension {

// Adds `parse_formula` and `plan_guards`, which give formulas as the trees of
// gconv/_codegen/formulas.py.
void BindFormulas(nanobind::module_& scope);

}  // namespace gconv::extension
