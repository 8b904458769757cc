#pragma once

#include <vector>

#include "archive/archive.h"
#include "archive/placement.h"
#include "files/output_file.h"
#include "ir/state.h"

namespace gconv::archive {

struct WrittenStorages {
  std::vector<Placement> placements;
  bool is_sparse = false;  // Whether any chunk is.
};

// Appends the state's storages, in bounded memory, and pads `file` to where the index may start.
// With a `base`, a storage that has a counterpart there is compressed even without `compress`.
WrittenStorages WriteStorages(const ir::State& state, bool compress, const Archive* base,
                              OutputFile& file);

}  // namespace gconv::archive
