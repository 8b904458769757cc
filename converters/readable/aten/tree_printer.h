#pragma once

#include <set>
#include <string>

#include "converters/readable/file/support_code.h"
#include "converters/readable/file/weights_file.h"
#include "ir/module.h"

namespace gconv::readable::aten {

// Prints a module as classes. `weights` has all that its flat code needs, and gets what these do.
// Layers whose classes are among `distrusted` get classes of their own. Throws an Error if the
// module has no such form.
Sections PrintTree(const ir::Module& module, const std::set<std::string>& distrusted,
                   WeightsWriter& weights);

// The records for the classes are apart from those for the flat code, under this for each function.
std::string TreeRecords(size_t function);

// The positions of the variants that are tried in turn with this one: from the first, to the end.
std::pair<size_t, size_t> VariantsAround(const ir::Module& module, size_t function);

}  // namespace gconv::readable::aten
