#pragma once

#include "converters/readable/file/weights_file.h"
#include "converters/readable/syntax/syntax.h"
#include "ir/module.h"

// A PyTorch module apart from its graph. Each storage is a tensor of the weights file, under the
// name of a weight that covers it if there is one. The rest is tables of plain data in the file's
// metadata, which `load` reads too, except that the compile settings are in the code.

namespace gconv::readable::aten {

// Throws kUnsupported for a tensor that PyTorch could not rebuild.
void WriteState(const ir::Module& module, WeightsWriter& weights);

// Fills in the state, the examples and the kernels. Damage throws kBadFile.
void ReadState(WeightsReader& weights, ir::Module& module);

// The statement `COMPILE = ...`, or nothing if there are no settings.
std::string CompileStatement(const ir::Module& module);

// Throws SourceError.
std::vector<ir::CompileSettings> ReadCompileSettings(const Expression& setting);

}  // namespace gconv::readable::aten
