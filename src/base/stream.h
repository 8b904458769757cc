#pragma once

#include <functional>
#include <span>

#include "base/storage.h"

namespace gconv {

// Hands the storages' bytes to `consume` in order, a few megabytes at a time, so that one that is
// decoded as it is read is never whole in memory. The calls may come from other threads.
void Stream(std::span<const Storage> storages, const std::function<void(Bytes)>& consume);

// Whether two storages hold the same bytes. Neither is brought into memory.
bool SameBytes(const Storage& a, const Storage& b);

}  // namespace gconv
