#pragma once

#include "rewrites/rewrites.h"
#include "schedule/backend.h"

namespace gconv::rewrites {

// Replaces each expression that unpacks or dequantises a weight with its result, which the backend
// computes once and plans for all shapes share. Past a budget of memory the expressions stay, and
// are computed in every call.
void UnpackWeights(Rewritten& rewritten, schedule::Backend& backend, WeightCache& cache);

}  // namespace gconv::rewrites
