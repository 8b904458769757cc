#pragma once

#include <map>
#include <span>
#include <string>

#include "ir/state.h"
#include "lower/translator.h"

namespace gconv::lower {

// The source's state with one entry for each tensor. Submodules stay only if they hold extra
// state, which ONNX has no place for.
ir::State MergeTies(const ir::State& source);

// The names that MergeTies drops, each with the name that it keeps for that tensor.
std::map<std::string, std::string> Ties(const ir::State& source);

// Makes an initializer of each entry of `merged` whose dtype ONNX has, whether the graph reads it
// or not, and binds each variant's weights. The first one's among `written` become inputs, in that
// order.
void BindWeights(std::span<Translator> variants, const ir::State& merged,
                 std::span<const ir::ValueId> written);

}  // namespace gconv::lower
