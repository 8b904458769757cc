#pragma once

#include <memory>

#include "backends/cuda/resources.h"
#include "schedule/backend.h"

namespace gconv::cuda {

// Compiles the schedule's kernels and uploads its constants. `resources` must outlive the result.
std::unique_ptr<schedule::Executable> MakeExecutable(schedule::Schedule schedule,
                                                     Resources& resources);

}  // namespace gconv::cuda
