#pragma once

#include "ir/module.h"

namespace gconv::ir {

// Drops the bytes that no tensor views, since a slice of a data set would otherwise bring the rest
// of it along. Tensors that share a storage still share it, and overlap as they did. Strides are
// kept, with zeros in the gaps, unless a tensor that overlaps no other is nearly all gaps.
//
// It reads no storage, and leaves alone one that is wholly viewed. The state must be verified.
void TrimStorages(State& state);

// Drops the entries whose tensors no graph has as a weight.
void DropUnusedEntries(Module& module);

// Drops the storages that no tensor, kernel or file refers to.
void DropUnusedStorages(Module& module);

}  // namespace gconv::ir
