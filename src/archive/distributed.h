#pragma once

#include <memory>
#include <string_view>

#include "archive/source.h"
#include "ir/module.h"

// The folder that python/gconv/distributed.py writes: an index, and a shard for each rank.

namespace gconv::archive {

inline constexpr std::string_view kDistributedIndex = "index.gmod";

// One checkpoint, with the tree that was saved. Each tensor is put together when it is first used.
ir::Module JoinShards(const std::shared_ptr<const Source>& index);

}  // namespace gconv::archive
