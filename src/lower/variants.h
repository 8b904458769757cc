#pragma once

#include <span>
#include <vector>

#include "ir/function.h"
#include "lower/translator.h"

// Several variants of a method as one graph, in which the inputs' sizes choose among them.

namespace gconv::lower {

// Whether two variants take the same constant arguments and tensors of the same dtypes and ranks.
bool TakeTheSameArguments(const ir::Function& first, const ir::Function& other);

// Whether they hold in one grad mode, at least.
bool ShareAGradMode(const ir::Function& first, const ir::Function& other);

// Writes the first variant whose guards hold, as nested If nodes. A run fails if none does. Throws
// kUnsupported if their results are not alike.
std::vector<Value> TranslateFirstFitting(std::span<Translator> variants,
                                         const std::vector<Value>& inputs);

}  // namespace gconv::lower
