#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <variant>
#include <vector>

#include "prim/in_place.h"
#include "rewrites/weight_cache.h"
#include "runtime/padding.h"
#include "runtime/slot.h"
#include "schedule/backend.h"
#include "trace/scope.h"

namespace gconv::runtime {

// For each output of a graph's nodes, the position of the last node that reads it. A result counts
// as read after the last node.
using LastUses = std::unordered_map<ir::ValueId, size_t>;

LastUses FindLastUses(const ir::Function& function, const ir::Graph& graph);

// Receives the listing of one stage, as SessionOptions::print_ir describes. If it is null, nothing
// is formatted.
using IrPrinter = std::function<void(std::string_view stage, std::string_view listing)>;

// Where a segment starts.
struct SegmentStart {
  const trace::Scope& scope;
  const ir::Graph& graph;
  const LastUses& last_uses;
  size_t position;
  bool in_loop;
  // These two are for the start of a main function alone. A donation pairs the position of an input
  // that is state with that of its new value among the results.
  std::span<const prim::Donation> donations;
  const Padding* padding = nullptr;
};

// The name of the slack in the frame of a padded call.
inline ir::ValueId SlackId(const ir::Function& function) {
  return static_cast<ir::ValueId>(function.values.size());
}

// A run of a graph's nodes, planned for the shapes that a frame held and compiled as one. It goes
// on until a node needs the host, or needs elements that the run itself computes.
class Segment {
 public:
  // With padding, it throws trace::Unpaddable unless it can run the whole graph so.
  Segment(const SegmentStart& start, const Frame& frame, schedule::Backend& backend,
          rewrites::WeightCache& weights, const IrPrinter& print_ir);

  // Whether the plan holds for this frame too.
  bool Fits(const Frame& frame) const;

  // Adds the values that later nodes need, and drops those that they do not.
  void Run(Frame& frame) const;

  // The position of the first node after it, and whether the host must run that node.
  size_t end() const { return end_; }
  bool ends_at_host_step() const { return ends_at_host_step_; }

 private:
  // What planning assumed of a value in the frame.
  struct Guard {
    ir::ValueId value;
    std::optional<Slot::Kind> kind;  // Nothing: it is absent, as an input with a default may be.
    prim::TensorType type;
    std::optional<Storage> elements;
  };

  // One of the executable's results.
  struct Computed {
    size_t index;
    prim::TensorType type;
  };

  // A value is computed, or is another in the frame, or was known in planning.
  using Origin = std::variant<Computed, ir::ValueId, Slot>;

  struct Output {
    ir::ValueId value;
    std::variant<Origin, std::vector<Origin>> origin;  // Several make a sequence.
  };

  class Planner;

  std::vector<schedule::Memory> Compute(const Frame& frame) const;

  schedule::Backend& backend_;
  size_t end_;
  bool ends_at_host_step_ = false;
  std::vector<Guard> guards_;
  std::vector<ir::ValueId> inputs_;
  std::vector<Output> outputs_;
  // The inputs that the executable writes in place, by the results that they stand for, in order.
  std::vector<prim::Donation> in_place_;
  std::vector<ir::ValueId> last_used_;  // Values of the frame that no later node reads.
  std::vector<rewrites::WeightCache::Lease> derived_weights_;
  std::unique_ptr<schedule::Executable> executable_;  // Null if there is nothing to compute.
};

}  // namespace gconv::runtime
