#pragma once

#include <vector>

#include "backends/cuda/kernel_source.h"
#include "schedule/schedule.h"

namespace gconv::cuda {

// Every kernel that running the schedule may load, once each, whether or not cuDNN turns out to be
// there. It needs no device. Throws kUnsupported for a step that the backend cannot run.
std::vector<KernelSource> SourcesOf(const schedule::Schedule& schedule);

}  // namespace gconv::cuda
