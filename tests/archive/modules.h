#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/array.h"
#include "ir/module.h"

namespace gconv::archive {

// Every field of the IR is set somewhere, and every optional is both present and absent.
ir::Module EveryField();

// A module with no graph, whose state is these tensors.
ir::Module StateOf(const std::vector<NamedArray>& tensors);

Array Gaussian(DType dtype, int64_t count, double deviation = 0.02);
Array RandomBytes(int64_t count);

// The bytes of an archive, and back. The file is called "model.gmod".
std::string Save(const ir::Module& module, bool compress = false);
ir::Module Load(std::string_view file);
std::string Check(std::string_view file);  // Gives the content id.

// Where an array's bytes are in an archive that holds them raw.
size_t Find(std::string_view file, const Array& array);

}  // namespace gconv::archive
