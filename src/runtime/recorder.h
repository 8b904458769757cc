#pragma once

#include <memory>
#include <vector>

#include "runtime/runner.h"

namespace gconv::runtime {

// The schedules that a GPU would be given for calls with such inputs, found without one. `cpu`
// computes only the values that planning depends on, so most models are never run.
std::vector<schedule::Schedule> RecordSchedules(const Runnable& runnable, const NamedArrays& inputs,
                                                prim::Supports supports,
                                                std::unique_ptr<schedule::Backend> cpu);

}  // namespace gconv::runtime
