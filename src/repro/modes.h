#pragma once

#include "ir/function.h"

// A mode runs once and in place, so while a graph is cut up it is simplest for the nodes after it
// to read its values directly. That is not valid IR.

namespace gconv::repro {

// Takes the outputs and results from every mode, and points their readers at the values inside. It
// leaves the signature alone.
void OpenModes(ir::Function& function);

// The inverse: gives each mode an output for every value of its own that is read after it.
void CloseModes(ir::Function& function);

}  // namespace gconv::repro
