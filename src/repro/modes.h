#pragma once

#include "ir/function.h"

// A mode runs once and in place, so while a graph is cut up it is simplest for the nodes after it
// to read its values directly. That is not valid IR.

namespace gconv::repro {

// Removes the outputs and results of every mode, and points their users at the values inside. It
// leaves the signature alone.
void OpenModes(ir::Function& function);

// The inverse: gives each mode an output for every value of its own that is read after it.
void CloseModes(ir::Function& function);

}  // namespace gconv::repro
