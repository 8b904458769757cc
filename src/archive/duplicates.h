#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/storage.h"

namespace gconv::archive {

// For each storage, the position of the first that has the same bytes, which may be its own. Of
// most it reads at most one chunk.
std::vector<size_t> FindOriginals(std::span<const Storage> storages);

}  // namespace gconv::archive
