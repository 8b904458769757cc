#pragma once

#include <string_view>

#include "converters/readable/file/weights_file.h"
#include "converters/readable/syntax/syntax.h"
#include "ir/module.h"

namespace gconv::readable::aten {

// Adds to `module`, whose state is verified, the function that the class's `forward` means. That is
// not yet verified. Returns whether it differs from the one that had this `fingerprint`, in which
// case only the types of its inputs and weights can be trusted. Throws SourceError.
bool AddFunction(const Class& model, size_t code_size, std::string_view fingerprint,
                 WeightsReader& weights, ir::Module& module);

}  // namespace gconv::readable::aten
