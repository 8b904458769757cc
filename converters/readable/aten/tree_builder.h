#pragma once

#include <optional>
#include <set>
#include <string>

#include "converters/readable/file/source_file.h"
#include "converters/readable/file/weights_file.h"
#include "ir/module.h"

namespace gconv::readable::aten {

struct Edited {
  ir::Module module;               // It is verified, but only its inputs and weights have types.
  std::set<std::string> suspects;  // The classes of the layers where its graphs first differ.
};

// Reads the classes, and returns what they mean unless that is `stored`. `flat_size` is that of its
// flat code. Throws SourceError.
std::optional<Edited> ReadTree(const SourceFile& source, const ir::Module& stored, size_t flat_size,
                               const WeightsReader& weights);

}  // namespace gconv::readable::aten
