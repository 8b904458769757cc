// Module::WithKernels.

#include <utility>

#include "api/internals.h"
#include "api/running.h"
#include "backends/cpu/cpu_backend.h"
#include "backends/cuda/cuda_backend.h"
#include "ir/trim.h"
#include "runtime/recorder.h"

namespace gconv {

Module Module::WithKernels(const std::string& architecture, const NamedTensors& inputs) const {
  return Guarded([&] {
    // A wrong architecture or a missing NVRTC is reported before the model is planned.
    cuda::Precompile({}, architecture);
    Impl copy = *impl_;
    ir::Module& module = copy.module;
    std::erase_if(module.kernels, [&](const ir::Kernel& kernel) {
      return !kernel.from_inductor() && kernel.architecture == architecture;
    });
    DropUnusedStorages(module);
    const std::vector<schedule::Schedule> schedules =
        runtime::RecordSchedules(MakeRunnable(*this, {.has_f16 = true}),
                                 Internals::ArraysOf(inputs), cuda::Supports, cpu::MakeBackend());
    for (const cuda::StoredKernel& kernel : cuda::Precompile(schedules, architecture)) {
      module.kernels.push_back({kernel.key, architecture, module.state.storages.Add(kernel.cubin)});
    }
    return Module(std::make_shared<const Impl>(std::move(copy)));
  });
}

}  // namespace gconv
