#pragma once

#include <nanobind/nanobind.h>

namespace gconv::extension {

// Adds the class Session.
void BindSession(nanobind::module_& scope);

}  // namespace gconv::extension
