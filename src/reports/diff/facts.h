#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "reports/diff/diff.h"

namespace gconv::reports::diff {

// What is known of one part of a module, by where it stands.
using Facts = std::map<std::string, std::string>;

// Adds a difference for each fact that the two do not share.
void CompareFacts(std::string_view part, const Facts& a, const Facts& b,
                  std::vector<Difference>& differences);

// A tensor's type, with its elements if it has few and otherwise their hash.
std::string LiteralText(const ir::State& state, ir::TensorId id);

void CompareFunctions(const ir::Module& a, const ir::Module& b,
                      std::vector<Difference>& differences);

}  // namespace gconv::reports::diff
