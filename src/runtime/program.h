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

  // Throws kUnsupported, as RequireSupport does.
  Program(trace::Scope scope, schedule::Backend& backend, IrPrinter print_ir = {});
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  // An input that is absent takes its default, if it has one. Before anything runs, the first call
  // throws kUnsupported as RequireNodes does.
  std::vector<Slot> Run(const Slots& inputs);

 private:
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
  HostState& HostStateOf(const ir::Node& node);
  void RunOnHost(const ir::Node& node, Frame& frame, bool in_loop);
  Program& CalleeOf(const ir::Node& node, const Slots& inputs, std::list<Callee>& callees);
  std::optional<Slot> Find(ir::ValueId id, const Frame& frame);

  trace::Scope scope_;
  schedule::Backend& backend_;
  IrPrinter print_ir_;
  rewrites::WeightCache weights_;
  bool nodes_checked_ = false;
  std::map<ir::GraphId, GraphPlans> plans_;
  std::unordered_map<const ir::Node*, HostState> host_states_;
  Frame weight_slots_;  // Those that the host has passed on, so that each is uploaded once.
};

}  // namespace gconv::runtime
