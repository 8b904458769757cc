#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "ir/module.h"

// The content id: a SHA-256 of what a module is, whatever its extras and however it is stored.
// docs/internals/gmod-format.md defines it, and it never changes.

namespace gconv::archive {

// In hexadecimal digits.
inline constexpr size_t kContentIdSize = 64;

// Reads each of the ContentStorages, in bounded memory.
std::string ContentId(const ir::Module& module);

// A SHA-256 of the content id and of every kernel, and so of all that may run.
std::string DigestWithKernels(const ir::Module& module, std::string_view content_id);

// A SHA-256 of all that decides the code which Inductor builds for the function at this position.
std::string FunctionHash(const ir::Module& module, size_t position);

// The storages that the id covers, in an order that is the same for all modules with that id.
std::vector<ir::StorageId> ContentStorages(const ir::Module& module);

}  // namespace gconv::archive
