#pragma once

#include <list>
#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "runtime/host/steps.h"
#include "runtime/segment.h"
#include "trace/scope.h"

namespace gconv::runtime {

// Runs a function as static segments with host steps between them. Each segment is planned when it
// is first reached with new shapes, and kept. One thread at a time may use a program.
class Program {
 public:
  // How many plans are kept for one place in a graph. The least recently used goes first.
  static constexpr size_t kPlansKept = 32;

  // Throws kUnsupported, as RequireSupport does. Each donation pairs an input with a result. A call
  // may write that input in place, so its memory must be the caller's alone.
  Program(trace::Scope scope, schedule::Backend& backend, IrPrinter print_ir = {},
          std::vector<prim::Donation> donations = {});
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  // An input that is absent takes its default, if it has one. Before anything runs, the first call
  // throws kUnsupported as RequireNodes does.
  std::vector<Slot> Run(const Slots& inputs);

  // Whether RunPadded can take such inputs. It reads only the types of the padded ones.
  bool CanRunPadded(const Slots& inputs, const Padding& padding);

  // The last `slack` positions of each padded input, before any room, are not part of it.
  std::vector<Slot> RunPadded(const Slots& inputs, const Padding& padding, int64_t slack);

 private:
  struct PaddedPlan {
    Padding padding;
    std::vector<std::optional<prim::TensorType>> types;
    std::unique_ptr<Segment> segment;  // Null if the graph cannot run so.
  };

  struct GraphPlans {
    LastUses last_uses;
    std::unordered_map<size_t, std::list<Segment>> by_position;  // The latest used first.
  };

  // A function that a node calls, and the input types that it was defined for.
  struct Callee {
    std::vector<ir::Type> types;
    std::unique_ptr<Program> program;
  };

  // What the host keeps for a node that it runs. It outlives plans, as a random stream must.
  struct HostState {
    std::vector<std::optional<ir::ValueId>> inputs;
    HostStep step;  // Null for a call.
    std::list<Callee> callees;
  };

  void CheckNodes(const Slots& inputs);
  std::vector<Slot> RunGraph(ir::GraphId id, const Slots& inputs, Frame& frame, bool in_loop);
  GraphPlans& PlansOf(ir::GraphId id);
  const Segment& PlanFrom(ir::GraphId id, size_t position, const Frame& frame, bool in_loop);
  const Segment* PlanPadded(const Slots& inputs, const Padding& padding, const Frame& frame);
  std::vector<Slot> ResultsOf(const ir::Graph& graph, const Frame& frame);
  HostState& HostStateOf(const ir::Node& node);
  void RunOnHost(const ir::Node& node, Frame& frame, bool in_loop);
  Program& CalleeOf(const ir::Node& node, const Slots& inputs, std::list<Callee>& callees);
  std::optional<Slot> Find(ir::ValueId id, const Frame& frame);

  trace::Scope scope_;
  schedule::Backend& backend_;
  IrPrinter print_ir_;
  std::vector<prim::Donation> donations_;
  rewrites::WeightCache weights_;
  bool nodes_checked_ = false;
  std::map<ir::GraphId, GraphPlans> plans_;
  std::list<PaddedPlan> padded_plans_;  // The latest used first.
  std::unordered_map<const ir::Node*, HostState> host_states_;
  Frame weight_slots_;  // Those that the host has passed on, so that each is uploaded once.
};

}  // namespace gconv::runtime
