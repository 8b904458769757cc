#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "ir/module.h"

// The content id: a SHA-256 of what a module is, whatever its extras and however it is stored.
// docs/internals/gmod-format.md defines it, and it never changes.

namespace gconv::archive {

// In hexadecimal digits.
inline constexpr size_t kContentIdSize = 64;

// Reads each of the ContentStorages, in bounded memory.
std::string ContentId(const ir::Module& module);

// The storages that the id covers, in an order that is the same for all modules with that id.
std::vector<ir::StorageId> ContentStorages(const ir::Module& module);

}  // namespace gconv::archive
