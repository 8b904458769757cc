#include "runtime/program.h"

#include <algorithm>
#include <utility>

#include "base/cancellation.h"
#include "base/elements.h"
#include "base/error.h"
#include "base/profiler.h"
#include "base/ranges.h"
#include "trace/branches.h"
#include "trace/support.h"
#include "trace/tracer.h"

namespace gconv::runtime {
namespace {

void BindInputs(const ir::Graph& graph, const Slots& inputs, Frame& frame) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i]) {
      frame.insert_or_assign(graph.inputs[i], *inputs[i]);
    }
  }
}

// Drops the operands that no later node reads.
void Release(const ir::Node& node, size_t position, const LastUses& last_uses, Frame& frame) {
  ir::ForEachArgument<ir::ValueId>(node, [&](ir::ValueId id) {
    if (const auto use = last_uses.find(id); use != last_uses.end() && use->second == position) {
      frame.erase(id);
    }
  });
}

// Looks in a least-recently-used cache: moves the first entry that fits to the front, or else adds
// one there and evicts the oldest.
template <typename Entry, typename Fits, typename Add>
Entry& FindOrInsert(std::list<Entry>& entries, const Fits& fits, const Add& add_in_front) {
  if (const auto found = std::ranges::find_if(entries, fits); found != entries.end()) {
    entries.splice(entries.begin(), entries, found);
    return entries.front();
  }
  add_in_front();
  if (entries.size() > Program::kPlansKept) {
    entries.pop_back();
  }
  return entries.front();
}

bool IsTensor(const std::optional<Slot>& slot) {
  return slot && slot->kind() == Slot::Kind::kTensor;
}

std::vector<std::optional<prim::TensorType>> TypesOf(const Slots& inputs) {
  return MapTo<std::optional<prim::TensorType>>(inputs, [](const std::optional<Slot>& input) {
    return IsTensor(input) ? std::optional(input->type()) : std::nullopt;
  });
}

}  // namespace

Program::Program(trace::Scope scope, schedule::Backend& backend, IrPrinter print_ir,
                 std::vector<prim::Donation> donations)
    : scope_(std::move(scope)),
      backend_(backend),
      print_ir_(std::move(print_ir)),
      donations_(std::move(donations)) {
  trace::RequireSupport(scope_);
}

std::vector<Slot> Program::Run(const Slots& inputs) {
  if (!nodes_checked_) {
    CheckNodes(inputs);
    nodes_checked_ = true;
  }
  Frame frame;
  return RunGraph(ir::kBody, inputs, frame, /*in_loop=*/false);
}

bool Program::CanRunPadded(const Slots& inputs, const Padding& padding) {
  Frame frame;
  BindInputs(scope_.function().body(), inputs, frame);
  return PlanPadded(inputs, padding, frame) != nullptr;
}

std::vector<Slot> Program::RunPadded(const Slots& inputs, const Padding& padding, int64_t slack) {
  Frame frame;
  BindInputs(scope_.function().body(), inputs, frame);
  frame.emplace(SlackId(scope_.function()), MakeArray<int64_t>(DType::kInt64, {}, {slack}));
  PlanPadded(inputs, padding, frame)->Run(frame);
  return ResultsOf(scope_.function().body(), frame);
}

const Segment* Program::PlanPadded(const Slots& inputs, const Padding& padding,
                                   const Frame& frame) {
  PaddedPlan wanted = {padding, TypesOf(inputs)};
  const auto fits = [&](const PaddedPlan& plan) {
    return plan.padding == padding && plan.types == wanted.types &&
           (plan.segment == nullptr || plan.segment->Fits(frame));
  };
  const auto plan = [&] {
    const SegmentStart start = {.scope = scope_,
                                .graph = scope_.function().body(),
                                .last_uses = PlansOf(ir::kBody).last_uses,
                                .donations = donations_,
                                .padding = &padding};
    // If the model itself is at fault, the call at the true length will say so.
    try {
      wanted.segment = std::make_unique<Segment>(start, frame, backend_, weights_, print_ir_);
    } catch (const trace::Unpaddable&) {
      wanted.segment = nullptr;
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kDevice) {
        throw;
      }
    }
    padded_plans_.push_front(std::move(wanted));
  };
  return FindOrInsert(padded_plans_, fits, plan).segment.get();
}

// Most models are one segment, and planning it shows that every node is supported. Only the
// others pay for a separate check of all their nodes.
void Program::CheckNodes(const Slots& inputs) {
  const auto check_all = [&] {
    const ProfileSpan span("load", "survey");
    trace::RequireNodes(scope_, TypesOf(inputs));
  };
  const ir::Graph& body = scope_.function().body();
  Frame frame;
  BindInputs(body, inputs, frame);
  try {
    if (body.nodes.empty() ||
        PlanFrom(ir::kBody, 0, frame, /*in_loop=*/false).end() == body.nodes.size()) {
      return;
    }
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kUnsupported) {
      check_all();
    }
    throw;
  }
  check_all();
}

std::vector<Slot> Program::RunGraph(ir::GraphId id, const Slots& inputs, Frame& frame,
                                    bool in_loop) {
  ThrowIfCancelled();
  const ir::Graph& graph = scope_.function().graphs[id];
  BindInputs(graph, inputs, frame);
  for (size_t position = 0; position < graph.nodes.size();) {
    const Segment& segment = PlanFrom(id, position, frame, in_loop);
    segment.Run(frame);
    position = segment.end();
    if (segment.ends_at_host_step()) {
      const ir::Node& node = graph.nodes[position];
      WithContext([&] { return Describe(scope_.function(), node); },
                  [&] { RunOnHost(node, frame, in_loop); });
      Release(node, position++, PlansOf(id).last_uses, frame);
    }
  }
  return ResultsOf(graph, frame);
}

std::vector<Slot> Program::ResultsOf(const ir::Graph& graph, const Frame& frame) {
  return MapTo<Slot>(graph.results, [&](const ir::Result& result) {
    return trace::Required(Find(result.value, frame), "result");
  });
}

Program::GraphPlans& Program::PlansOf(ir::GraphId id) {
  auto found = plans_.find(id);
  if (found == plans_.end()) {
    const ir::Function& function = scope_.function();
    found = plans_.emplace(id, GraphPlans{FindLastUses(function, function.graphs[id])}).first;
  }
  return found->second;
}

const Segment& Program::PlanFrom(ir::GraphId id, size_t position, const Frame& frame,
                                 bool in_loop) {
  GraphPlans& plans = PlansOf(id);
  std::list<Segment>& segments = plans.by_position[position];
  const auto plan = [&] {
    SegmentStart start = {scope_, scope_.function().graphs[id], plans.last_uses, position, in_loop};
    if (id == ir::kBody && position == 0) {
      start.donations = donations_;
    }
    segments.emplace_front(start, frame, backend_, weights_, print_ir_);
  };
  return FindOrInsert(segments, [&](const Segment& segment) { return segment.Fits(frame); }, plan);
}

Program::HostState& Program::HostStateOf(const ir::Node& node) {
  auto found = host_states_.find(&node);
  if (found == host_states_.end()) {
    HostStep step = FindHostStep(node.op) != nullptr ? MakeHostStep(scope_, node) : nullptr;
    found = host_states_.emplace(&node, HostState{trace::InputIds(node), std::move(step)}).first;
  }
  return found->second;
}

void Program::RunOnHost(const ir::Node& node, Frame& frame, bool in_loop) {
  HostState& state = HostStateOf(node);
  Slots inputs;
  inputs.reserve(state.inputs.size());
  for (const std::optional<ir::ValueId> id : state.inputs) {
    inputs.push_back(id ? Find(*id, frame) : std::nullopt);
  }
  std::vector<Slot> results;
  if (state.step) {
    const RegionRunner run_region = [&](ir::GraphId region, const Slots& arguments) {
      return RunGraph(region, arguments, frame, in_loop || !trace::IsBranch(node.op));
    };
    results = state.step({inputs, backend_, run_region});
  } else {
    Frame inner;
    results = CalleeOf(node, inputs, state.callees).RunGraph(ir::kBody, inputs, inner, in_loop);
  }
  if (results.size() < node.outputs.size()) {
    Fail(ErrorCode::kBadFile, "it names {} outputs but gives {}", node.outputs.size(),
         results.size());
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i]) {
      frame.insert_or_assign(*node.outputs[i], std::move(results[i]));
    }
  }
}

Program& Program::CalleeOf(const ir::Node& node, const Slots& inputs, std::list<Callee>& callees) {
  // ONNX's definitions depend on the types, and a model's own do not.
  std::vector<ir::Type> types;
  if (scope_.FindLocal(node.op) == nullptr) {
    for (const std::optional<Slot>& input : inputs) {
      types.push_back(IsTensor(input) ? ir::TensorType(input->type().dtype, input->type().shape)
                                      : ir::Type());
    }
  }
  const auto define = [&] {
    auto program = std::make_unique<Program>(scope_.Enter(node, types), backend_, print_ir_);
    callees.push_front({types, std::move(program)});
  };
  const auto fits = [&](const Callee& callee) { return callee.types == types; };
  return *FindOrInsert(callees, fits, define).program;
}

std::optional<Slot> Program::Find(ir::ValueId id, const Frame& frame) {
  for (const Frame* values : {&frame, &std::as_const(weight_slots_)}) {
    if (const auto found = values->find(id); found != values->end()) {
      return found->second;
    }
  }
  std::optional<Array> weight = scope_.FindWeight(id);
  if (!weight) {
    return std::nullopt;
  }
  return weight_slots_.emplace(id, Slot::Folded(*std::move(weight))).first->second;
}

}  // namespace gconv::runtime
