#pragma once

#include <nanobind/nanobind.h>

namespace gconv::extension {

// Adds `parse_formula` and `plan_guards`, which give formulas as nested tuples.
void BindFormulas(nanobind::module_& scope);

// Adds the tensors that pass by DLPack, and the upload of weights.
void BindGpu(nanobind::module_& scope);

// Adds the class Session.
void BindSession(nanobind::module_& scope);

}  // namespace gconv::extension
