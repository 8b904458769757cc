#pragma once

#include <filesystem>
#include <string_view>

#include "converters/readable/syntax/syntax.h"
#include "converters/safetensors/safetensors.h"

namespace gconv::readable {

inline constexpr std::string_view kWeightsExtension = ".safetensors";

// Opens the file in `folder` that a setting names, and throws SourceError if it names none. A name
// that ends in a hash, as those that gconv gives do, must match the content.
safetensors::Contents OpenSafetensors(const Expression& setting,
                                      const std::filesystem::path& folder);

}  // namespace gconv::readable
