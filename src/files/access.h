#pragma once

#include <filesystem>

#include "files/descriptor.h"

// Keeps a new file as private as the one that it replaces. Some file systems have no modes, which
// is no reason to fail. Both do nothing if `original` does not exist.

namespace gconv {

// Gives `file` the owner, group, mode and access control list of `original`. If the group cannot be
// given, the group that it has instead gets no more than others do.
void CopyAccess(const std::filesystem::path& original, const Descriptor& file);

// Takes from the group and from others whatever `original` denies them.
void LimitAccess(const std::filesystem::path& original, const Descriptor& file);

}  // namespace gconv
