#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backends/cuda/driver/libraries.h"

namespace gconv::cuda {

// Compiles CUDA source with NVRTC into a cubin that runs on `architecture`, which is 90 for sm_90.
// It needs no driver. Failures throw kDevice.
std::vector<char> CompileCubin(const std::string& source, int architecture);

// Returns the architecture that is compiled for such a GPU. Throws kDevice if there is none.
int ChooseTarget(int architecture);

// Throws kInvalidInput unless NVRTC compiles for exactly this architecture.
void RequireTarget(int architecture);

Installation NvrtcInstallation();

// The rest do not load NVRTC.

// Returns the key under which the source's cubins are stored, for any architecture.
std::string KeyOf(const std::string& source);

// Returns 90 for "sm_90".
std::optional<int> ParseArchitecture(std::string_view name);

// A cubin runs on its own major architecture, from its own minor one up.
inline bool RunsOn(int target, int architecture) {
  return target / 10 == architecture / 10 && target <= architecture;
}

}  // namespace gconv::cuda
