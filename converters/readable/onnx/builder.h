#pragma once

#include <string_view>

#include "converters/readable/file/weights_file.h"
#include "converters/readable/readable.h"
#include "converters/readable/syntax/syntax.h"
#include "ir/module.h"

namespace gconv::readable {

// Adds the functions that the methods of `class Model` mean, and verifies the module. The code
// decides the graph; `weights` adds only tensors, names and notes. Whatever Python would take in
// another sense, or would run to no effect on the graph, throws SourceError.
void AddOnnxFunctions(const Class& model, std::string_view fingerprint, WeightsReader& weights,
                      const Annotator& annotate, ir::Module& module);

}  // namespace gconv::readable
