#pragma once

#include <filesystem>
#include <functional>
#include <string>

namespace gconv {

// Replaces a set of files in `folder`, which is created if need be, so that at every moment the set
// is wholly old or wholly new. `write` puts the new files in the empty folder that it is given.
// `belongs` tells the names of the set: old files of such names go, and all others are left alone.
// Failures throw kBadFile.
//
// On a file system without links, the files are replaced one by one, once all are written.
void ReplaceFiles(const std::filesystem::path& folder,
                  const std::function<bool(const std::string& name)>& belongs,
                  const std::function<void(const std::filesystem::path&)>& write);

}  // namespace gconv
