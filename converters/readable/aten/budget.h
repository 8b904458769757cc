#pragma once

#include <cstddef>

#include "ir/datum.h"

namespace gconv::readable::aten {

// The memory that reading may take for what the code does not spell out. Each use of a variable
// copies it, so a short file could otherwise double a list on each line. Running out throws
// SourceError at `offset`, before the memory is taken.
class MemoryBudget {
 public:
  explicit MemoryBudget(size_t code_size);

  void Spend(size_t bytes, size_t offset);
  // Pays for one copy, and refuses data that nests too deeply.
  void SpendOnCopy(const ir::Datum& datum, size_t offset, int depth = 0);
  // Pays for values of the graph, each with a node of its own.
  void SpendOnValues(size_t count, size_t offset);

 private:
  size_t left_;
};

}  // namespace gconv::readable::aten
