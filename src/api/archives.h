#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "archive/archive.h"
#include "gconv/module.h"

// For the Python package, whose bases may be on another machine.

namespace gconv {

// Throws kBadFile unless the module came from an archive.
archive::Archive AsBase(const Module& module);

// Module::Save, with a base that is already open, or null, in place of `options.base`.
std::vector<std::string> SaveAgainst(const Module& module, const std::filesystem::path& path,
                                     const SaveOptions& options, const archive::Archive* base,
                                     archive::BaseUse use = archive::BaseUse::kLink);

}  // namespace gconv
