#pragma once

#include <filesystem>
#include <vector>

#include "archive/base_links.h"
#include "ir/module.h"

// What a writer does so that no archive is left without its base. Where a link cannot be made, and
// the base would be lost, these throw kInvalidInput.

namespace gconv::archive {

// Before a difference is written to `path`.
void KeepBase(const BaseReference& wanted, const Reader& base, const std::filesystem::path& path,
              BaseLinks& links);

// Before the file at `path` is replaced, for the other archives in its folder. `successor` is the
// module that takes its place, or null if that will be a difference. Returns the references that
// the successor fits too, for which the old file need not be kept.
std::vector<BaseReference> KeepReplaced(const std::filesystem::path& path,
                                        const ir::Module* successor, BaseLinks& links);

}  // namespace gconv::archive
