#include "runtime/segment.h"

#include <algorithm>

#include "base/overloaded.h"
#include "base/profiler.h"
#include "base/ranges.h"
#include "prim/bits.h"
#include "prim/text.h"
#include "rewrites/rewrites.h"
#include "schedule/text.h"
#include "trace/tracer.h"

namespace gconv::runtime {
namespace {

// Names the first and last nodes of the segment from `start` up to `end`.
std::string DescribeNodes(const SegmentStart& start, size_t end) {
  const auto name = [&](size_t i) {
    return Describe(start.scope.function(), start.graph.nodes[i]);
  };
  return end - start.position == 1 ? name(start.position)
                                   : Format("{} to {}", name(start.position), name(end - 1));
}

}  // namespace

LastUses FindLastUses(const ir::Function& function, const ir::Graph& graph) {
  LastUses last_uses;
  const auto use = [&](ir::ValueId id, size_t position) {
    if (const auto found = last_uses.find(id); found != last_uses.end()) {
      found->second = position;
    }
  };
  for (size_t position = 0; position < graph.nodes.size(); ++position) {
    ForEachUse(function, graph.nodes[position], [&](ir::ValueId id) { use(id, position); });
    for (const std::optional<ir::ValueId> output : graph.nodes[position].outputs) {
      if (output) {
        last_uses.emplace(*output, position);
      }
    }
  }
  for (const ir::Result& result : graph.results) {
    use(result.value, graph.nodes.size());
  }
  return last_uses;
}

class Segment::Planner {
 public:
  Planner(Segment& segment, const SegmentStart& start, const Frame& frame)
      : segment_(segment),
        start_(start),
        frame_(frame),
        tracer_(start.scope, builder_, [this](ir::ValueId id) { return Import(id); }) {}

  // Returns whether the node joined the segment.
  bool Extend(const ir::Node& node) {
    while (true) {
      try {
        tracer_.Trace(node);
        return true;
      } catch (const trace::NeedsElements& need) {
        // A slice whose bounds change with each iteration would need a plan for each of them.
        segment_.ends_at_host_step_ =
            start_.in_loop && node.op.domain == ir::kOnnxDomain && node.op.name == "Slice";
        if (segment_.ends_at_host_step_ || std::ranges::count(segment_.inputs_, need.value) == 0) {
          return false;
        }
        tracer_.Bind(need.value, Specialize(need.value));
      } catch (const trace::NeedsHost&) {
        segment_.ends_at_host_step_ = true;
        return false;
      }
    }
  }

  void Export(ir::ValueId id) {
    using Origins = decltype(Output::origin);
    const auto origins = Overloaded{
        [&](trace::Value value) -> Origins { return OriginOf(value); },
        [](trace::OpaqueSequence held) -> Origins { return Origin(held.id); },
        [](trace::EmptyOptional) -> Origins { return Origin(Slot::Nothing()); },
        [&](const trace::TracedSequence& elements) -> Origins {
          return MapTo<Origin>(*elements, [&](trace::Value element) { return OriginOf(element); });
        }};
    segment_.outputs_.push_back({id, std::visit(origins, *tracer_.Find(id))});
  }

  bool computes() const { return !computed_.empty(); }
  prim::Graph Finish() { return builder_.Finish(computed_); }

 private:
  std::optional<trace::Traced> Import(ir::ValueId id) {
    const auto found = frame_.find(id);
    if (found == frame_.end()) {
      if (std::ranges::count(start_.scope.function().body().inputs, id) > 0) {
        segment_.guards_.push_back({id});
      }
      return std::nullopt;
    }
    const Slot& slot = found->second;
    if (slot.kind() != Slot::Kind::kTensor) {
      segment_.guards_.push_back({id, slot.kind()});
      return slot.kind() == Slot::Kind::kSequence ? trace::Traced(trace::OpaqueSequence{id})
                                                  : trace::EmptyOptional{};
    }
    if (slot.folded() || ElementCount(slot.type().shape) == 0) {
      return Specialize(id);
    }
    segment_.guards_.push_back({id, slot.kind(), slot.type()});
    segment_.inputs_.push_back(id);
    return builder_.Input(slot.type());
  }

  // Makes a value's current elements a constant of the plan, and guards on them.
  trace::Value Specialize(ir::ValueId id) {
    const Slot& slot = frame_.at(id);
    Array array = slot.OnHost(segment_.backend_);
    if (!slot.folded()) {
      array.data = Storage::Copy(array.data.bytes());  // Lets go of whatever holds the original.
    }
    segment_.guards_.push_back({id, slot.kind(), slot.type(), array.data});
    return builder_.Constant(std::move(array));
  }

  Origin OriginOf(trace::Value value) {
    const prim::Op& op = builder_.node(value.id()).op;
    if (const auto* input = std::get_if<prim::Input>(&op)) {
      return segment_.inputs_[input->index];
    }
    const bool small = value.count() <= prim::expr::Builder::kFoldLimit;
    if (std::holds_alternative<prim::Constant>(op) || (builder_.IsConstant(value) && small)) {
      return Slot::Folded(builder_.Fold(value));
    }
    computed_.push_back(AsComputable(value));
    return Computed{computed_.size() - 1, value.type()};
  }

  Segment& segment_;
  const SegmentStart& start_;
  const Frame& frame_;
  prim::expr::Builder builder_;
  trace::Tracer tracer_;
  std::vector<trace::Value> computed_;
};

Segment::Segment(const SegmentStart& start, const Frame& frame, schedule::Backend& backend,
                 rewrites::WeightCache& weights, const IrPrinter& print_ir)
    : backend_(backend), end_(start.position) {
  std::optional<ProfileSpan> span(std::in_place, "plan", "segment");
  const std::vector<ir::Node>& nodes = start.graph.nodes;
  Planner planner(*this, start, frame);
  while (end_ < nodes.size() && planner.Extend(nodes[end_])) {
    ++end_;
  }
  for (size_t position = start.position; position < end_; ++position) {
    for (const std::optional<ir::ValueId> output : nodes[position].outputs) {
      if (output && start.last_uses.at(*output) >= end_) {
        planner.Export(*output);
      }
    }
  }
  for (const Guard& guard : guards_) {
    if (const auto use = start.last_uses.find(guard.value);
        use != start.last_uses.end() && use->second < end_) {
      last_used_.push_back(guard.value);
    }
  }
  if (planner.computes()) {
    rewrites::Rewritten rewritten =
        rewrites::Rewrite(planner.Finish(), backend.preferences(), weights);
    rewrites::UnpackWeights(rewritten, backend, weights);
    derived_weights_ = std::move(rewritten.derived_weights);
    schedule::Schedule schedule = schedule::MakeSchedule(rewritten.graph, backend.preferences());
    if (print_ir) {
      const std::string where = DescribeNodes(start, end_);
      print_ir("primitives",
               Format("== primitives of {} ==\n{}", where, prim::ToText(rewritten.graph)));
      print_ir("schedule", Format("== schedule of {} ==\n{}", where, schedule::ToText(schedule)));
    }
    span.emplace("compile", "segment");
    executable_ = backend.Compile(std::move(schedule));
  }
}

bool Segment::Fits(const Frame& frame) const {
  const auto equal = [](const Storage& left, const Storage& right) {
    return left.id() == right.id() || AsText(left.bytes()) == AsText(right.bytes());
  };
  return std::ranges::all_of(guards_, [&](const Guard& guard) {
    const auto found = frame.find(guard.value);
    if (found == frame.end()) {
      return !guard.kind;
    }
    const Slot& slot = found->second;
    if (guard.kind != slot.kind() || slot.kind() != Slot::Kind::kTensor) {
      return guard.kind == slot.kind();
    }
    return guard.type == slot.type() &&
           (!guard.elements || equal(*guard.elements, slot.BytesOnHost(backend_)));
  });
}

void Segment::Run(Frame& frame) const {
  std::vector<schedule::Memory> results;
  if (executable_ != nullptr) {
    const auto inputs = MapTo<schedule::Memory>(
        inputs_, [&](ir::ValueId id) { return frame.at(id).OnDevice(backend_); });
    results = executable_->Run(inputs);
  }
  const auto sources = Overloaded{
      [&](const Computed& result) { return Slot(result.type, std::move(results[result.index])); },
      [&](ir::ValueId id) { return frame.at(id); }, [](const Slot& known) { return known; }};
  const auto fetch = Overloaded{[&](const Origin& origin) { return std::visit(sources, origin); },
                                [&](const std::vector<Origin>& origins) {
                                  auto elements = MapTo<Slot>(origins, [&](const Origin& origin) {
                                    return std::visit(sources, origin);
                                  });
                                  return Slot::Sequence(std::move(elements));
                                }};
  for (const Output& output : outputs_) {
    frame.insert_or_assign(output.value, std::visit(fetch, output.origin));
  }
  for (const ir::ValueId id : last_used_) {
    frame.erase(id);
  }
}

}  // namespace gconv::runtime
