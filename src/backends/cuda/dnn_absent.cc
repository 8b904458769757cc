#include "backends/cuda/command.h"

namespace gconv::cuda {

std::optional<Command> PrepareWithCudnn(const prim::Conv& /*conv*/, const schedule::Step& /*step*/,
                                        Resources& /*resources*/) {
  return std::nullopt;
}

}  // namespace gconv::cuda
