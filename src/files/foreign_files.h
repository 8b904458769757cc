#pragma once

#include <string_view>

#include "base/storage.h"

namespace gconv {

inline constexpr std::string_view kGitLfsMark = "version https://git-lfs";

// How much of a file's start is enough to tell its format by.
inline constexpr size_t kRecognizableStart = size_t{64} << 10;

// Throws kBadFile if `file` is empty, or is one of the things that people take for a model that
// gconv reads. The message says what it is, and what to do instead.
void RefuseForeignFile(const Storage& file);

}  // namespace gconv
