#pragma once

#include <string>
#include <vector>

namespace gconv {

// Those of the features that this processor lacks. Each is "x86-64", or a name of a -m option of
// g++, such as "avx2". A name that gconv does not know counts as missing.
std::vector<std::string> MissingFeatures(std::vector<std::string> features);

}  // namespace gconv
