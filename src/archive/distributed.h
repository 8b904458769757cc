#pragma once

#include <filesystem>
#include <string_view>

#include "base/storage.h"
#include "ir/module.h"

// The folder that python/gconv/distributed.py writes: an index, and a shard for each rank.

namespace gconv::archive {

inline constexpr std::string_view kDistributedIndex = "index.gmod";

// One checkpoint, with the tree that was saved. Each tensor is put together when it is first used.
// `index` is the contents of the file at `path`.
ir::Module JoinShards(const Storage& index, const std::filesystem::path& path);

}  // namespace gconv::archive
