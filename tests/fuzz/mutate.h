#pragma once

#include <random>
#include <string>

namespace gconv::fuzz {

// Makes one small change. Most keep JSON or Python well formed, as changes to bytes seldom do.
void Mutate(std::string& input, std::mt19937& random);

}  // namespace gconv::fuzz
