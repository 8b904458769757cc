#pragma once

#include <memory>
#include <vector>

#include "backends/cuda/resources.h"
#include "schedule/backend.h"

namespace gconv::cuda {

using Constants = std::vector<std::shared_ptr<schedule::Memory>>;

// `constants` are the device's copies of the schedule's. `resources` must outlive the result.
std::unique_ptr<schedule::Executable> MakeExecutable(schedule::Schedule schedule,
                                                     Constants constants, Resources& resources);

}  // namespace gconv::cuda
