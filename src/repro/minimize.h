#pragma once

#include <functional>

#include "repro/input.h"
#include "repro/placeholders.h"

namespace gconv::repro {

// Calls `fails` on smaller and smaller slices of a failing case, each taken from the last one that
// failed. It stops when no single node can be removed. If k of the n nodes cause the failure, that
// takes in the order of k log n calls.
void Minimize(const Case& original, const Runner& run,
              const std::function<bool(const Case&)>& fails);

}  // namespace gconv::repro
