#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "files/output_file.h"

namespace gconv {

using NameFilter = std::function<bool(const std::string& name)>;

// Replaces a set of files in `folder`, which is created if need be, so that after a failure or a
// crash the set is wholly old or wholly new. `write` puts the new files in the empty folder that it
// is given. Old files whose names are `in_set` go, and no other file is touched.
void ReplaceFiles(const std::filesystem::path& folder, const NameFilter& in_set,
                  const std::function<void(const std::filesystem::path&)>& write);

// What `folder` holds, with any files that a killed ReplaceFiles had yet to move into it.
// Throws filesystem_error.
Entries ListWithUnfinished(const std::filesystem::path& folder);

}  // namespace gconv
