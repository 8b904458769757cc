#pragma once

#include <cstddef>

#include "ir/module.h"

namespace gconv::ir {

inline constexpr size_t kMaxFiles = 10'000;
inline constexpr size_t kLongestFileName = 1024;  // In bytes, with its folders.

// Throws kBadFile unless all the files can be written below one folder, and none would be hidden.
void VerifyFiles(const Module& module);

}  // namespace gconv::ir
