#pragma once

#include <list>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "plan/host/steps.h"
#include "plan/scope.h"
#include "plan/segment.h"

namespace gconv::plan {

// Runs a function as static segments with host steps between them. Each segment is planned when it
// is first reached with new shapes, and kept. One thread at a time may use a program.
class Program {
 public:
  // How many plans are kept for one place in a graph. The least recently used goes first.
  static constexpr size_t kPlansKept = 32;

  // Throws kUnsupported, as RequireSupport does.
  Program(Scope scope, Backend& backend);

  // An input that is absent takes its default, if it has one.
  std::vector<Slot> Run(const Slots& inputs);

 private:
  struct Plan {
    Segment segment;
    // The function that the node after the segment calls, and the input types it was defined for.
    std::unique_ptr<Program> callee;
    std::vector<ir::Type> callee_types;
  };

  std::vector<Slot> RunGraph(ir::GraphId id, const Slots& inputs, Frame& frame);
  Plan& PlanFrom(ir::GraphId id, size_t position, const Frame& frame);
  void RunHostStep(const ir::Node& node, Plan& plan, Frame& frame);
  std::vector<Slot> RunCall(const ir::Node& node, const Slots& inputs, Plan& plan);
  std::optional<Slot> Find(ir::ValueId id, const Frame& frame) const;

  Scope scope_;
  Backend& backend_;
  WeightCache weights_;
  std::map<ir::GraphId, LastUses> last_uses_;
  std::map<std::pair<ir::GraphId, size_t>, std::list<Plan>> plans_;  // The latest used first.
};

}  // namespace gconv::plan
