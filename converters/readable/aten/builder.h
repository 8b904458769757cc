#pragma once

#include "converters/readable/file/weights_file.h"
#include "converters/readable/syntax/syntax.h"
#include "ir/module.h"

namespace gconv::readable::aten {

// Adds to `module`, whose state is verified, the functions that the class's methods mean. Those are
// not yet verified. Returns whether they differ from those that the module's `record` describes, in
// which case only the types of their inputs and weights can be trusted. Throws SourceError.
bool AddMethods(const Class& model, size_t code_size, const Record& record, WeightsReader& weights,
                ir::Module& module);

// After an edit, an example's outputs are not to be expected, and its inputs may no longer fit.
// `positions` say where each function that there was is now.
void ReviseExamples(std::span<const std::optional<size_t>> positions, ir::Module& module);

}  // namespace gconv::readable::aten
