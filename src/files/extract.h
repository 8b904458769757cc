#pragma once

#include <filesystem>
#include <map>

#include "base/storage.h"

namespace gconv {

// Writes each file at its relative path below `folder`, and makes the folders that it needs. It
// replaces nothing and follows no symbolic link below `folder`: unless each place is free or has
// these very bytes, it throws kBadFile before it writes any.
void ExtractFiles(const std::map<std::filesystem::path, Storage>& files,
                  const std::filesystem::path& folder);

}  // namespace gconv
