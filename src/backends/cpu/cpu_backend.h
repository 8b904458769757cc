#pragma once

#include <memory>

#include "schedule/backend.h"

namespace gconv::cpu {

// Runs on as many threads as base/parallel.h allows at each call, which should stay the same.
std::unique_ptr<schedule::Backend> MakeBackend();

}  // namespace gconv::cpu
