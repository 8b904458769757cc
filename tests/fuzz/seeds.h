#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace gconv::fuzz {

// A sound input for a target, which is where its mutations start.
struct Seed {
  std::string_view target;
  std::string input;
};

// The seeds that a model file gives, by its extension: itself, its conversions to the formats that
// can hold it, its formulas and a chunk of its weights. Their folder is that of `path`.
std::vector<Seed> SeedsFrom(const std::filesystem::path& path);

}  // namespace gconv::fuzz
