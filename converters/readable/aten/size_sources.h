#pragma once

#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "converters/readable/tree/flat_code.h"
#include "ir/ids.h"
#include "ir/type.h"

namespace gconv::readable::aten {

// Export reads each size once, from an input of the whole model. A submodule's code should read it
// from a tensor of its own. This follows the calls that are open, and finds such a tensor.
class SizeSources {
 public:
  // Moves on to an operator of this module. `starts` are calls that begin anew there.
  void Enter(std::string_view path, std::span<const tree::CallStart> starts);
  // These two are about that operator's results and operands.
  void Define(ir::ValueId id) { defined_at_[id] = position_; }
  void Offer(ir::ValueId id, const ir::Type& type);

  // A tensor that has the size, and the axis.
  std::optional<std::pair<ir::ValueId, int64_t>> Find(const ir::Dim& size) const;

 private:
  struct OpenCall {
    std::string path;
    size_t start = 0;
    std::unordered_map<std::string, std::pair<ir::ValueId, int64_t>> sizes;  // By formula.
  };

  std::vector<OpenCall> calls_ = std::vector<OpenCall>(1);
  std::unordered_map<ir::ValueId, size_t> defined_at_;
  size_t position_ = 0;
};

}  // namespace gconv::readable::aten
