#pragma once

#include <functional>
#include <string_view>

#include "converters/readable/file/source_file.h"
#include "converters/readable/file/weights_file.h"
#include "converters/readable/syntax/syntax.h"
#include "ir/module.h"

namespace gconv::readable::onnx {

// Adds the functions that the methods of `class Model` mean, and verifies the module. The code
// decides the graph; `weights` adds only tensors, names and notes. Whatever Python would take in
// another sense, or would run to no effect on the graph, throws SourceError.
void AddFunctions(const Class& model, std::string_view fingerprint, WeightsReader& weights,
                  const std::function<void(ir::Module&)>& annotate, ir::Module& module);

// Reads the classes, and returns the verified and annotated module that they mean, unless that is
// `stored`. That was built from the `flat` code, by `used`, which was then a copy of `weights`.
std::optional<ir::Module> ReadTree(const SourceFile& source, const ir::Module& stored,
                                   const Class& flat, size_t flat_size, const WeightsReader& used,
                                   WeightsReader weights,
                                   const std::function<void(ir::Module&)>& annotate);

}  // namespace gconv::readable::onnx
