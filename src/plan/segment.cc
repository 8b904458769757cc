#include "plan/segment.h"

#include <algorithm>

#include "base/error.h"
#include "base/trace.h"
#include "plan/rewrites/rewrites.h"
#include "plan/rewrites/unpacked_weights.h"
#include "plan/tracer.h"
#include "prim/bits.h"

namespace gconv::plan {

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
  Planner(Segment& segment, const Scope& scope, const Frame& frame)
      : segment_(segment),
        frame_(frame),
        arguments_(scope.function().body().inputs),
        tracer_(scope, builder_, [this](ir::ValueId id) { return Import(id); }) {}

  // Returns whether the node joined the segment.
  bool Extend(const ir::Node& node) {
    while (true) {
      try {
        tracer_.Trace(node);
        return true;
      } catch (const NeedsElements& need) {
        if (std::ranges::count(segment_.inputs_, need.value) == 0) {
          return false;
        }
        tracer_.Bind(need.value, Freeze(need.value));
      } catch (const NeedsHost&) {
        segment_.ends_at_host_step_ = true;
        return false;
      }
    }
  }

  void Export(ir::ValueId id) {
    const Value value = *tracer_.Find(id);
    const bool small = value.count() <= prim::expr::Builder::kFoldLimit;
    if (builder_.IsConstant(value) && small) {
      segment_.folded_outputs_.emplace_back(id, Slot::Folded(builder_.Fold(value)));
      return;
    }
    segment_.outputs_.emplace_back(id, value.type());
    outputs_.push_back(AsComputable(value));
  }

  prim::Graph Finish() { return builder_.Finish(outputs_); }

 private:
  std::optional<Value> Import(ir::ValueId id) {
    const auto found = frame_.find(id);
    if (found == frame_.end()) {
      if (std::ranges::count(arguments_, id) > 0) {
        segment_.guards_.push_back({id});
      }
      return std::nullopt;
    }
    const Slot& slot = found->second;
    if (slot.folded() || ElementCount(slot.type().shape) == 0) {
      return Freeze(id);
    }
    segment_.guards_.push_back({id, slot.type()});
    segment_.inputs_.push_back(id);
    return builder_.Input(slot.type());
  }

  // Makes the elements that a value has now part of the plan.
  Value Freeze(ir::ValueId id) {
    const Slot& slot = frame_.at(id);
    Array array = slot.OnHost(segment_.backend_);
    array.data = Storage::Copy(array.data.bytes());  // Lets go of whatever holds the original.
    segment_.guards_.push_back({id, slot.type(), array.data});
    return builder_.Constant(std::move(array));
  }

  Segment& segment_;
  const Frame& frame_;
  const std::vector<ir::ValueId>& arguments_;
  prim::expr::Builder builder_;
  Tracer tracer_;
  std::vector<Value> outputs_;
};

Segment::Segment(const Scope& scope, const ir::Graph& graph, const LastUses& last_uses,
                 size_t begin, const Frame& frame, Backend& backend, WeightCache& weights)
    : backend_(backend), end_(begin) {
  std::optional<TraceSpan> span(std::in_place, "plan", "segment");
  Planner planner(*this, scope, frame);
  while (end_ < graph.nodes.size() && planner.Extend(graph.nodes[end_])) {
    ++end_;
  }
  for (size_t position = begin; position < end_; ++position) {
    for (const std::optional<ir::ValueId> output : graph.nodes[position].outputs) {
      if (output && last_uses.at(*output) >= end_) {
        planner.Export(*output);
      }
    }
  }
  for (const Guard& guard : guards_) {
    if (const auto use = last_uses.find(guard.value);
        use != last_uses.end() && use->second < end_) {
      spent_.push_back(guard.value);
    }
  }
  if (!outputs_.empty()) {
    Rewritten rewritten = Rewrite(planner.Finish(), backend.preferences(), weights);
    UnpackWeights(rewritten, backend, weights);
    derived_weights_ = std::move(rewritten.derived_weights);
    Schedule schedule = MakeSchedule(rewritten.graph, backend.preferences());
    span.emplace("compile", "segment");
    executable_ = backend.Compile(std::move(schedule));
  }
}

bool Segment::Fits(const Frame& frame) const {
  return std::ranges::all_of(guards_, [&](const Guard& guard) {
    const auto found = frame.find(guard.value);
    if (found == frame.end()) {
      return !guard.type;
    }
    const Slot& slot = found->second;
    return guard.type == slot.type() &&
           (!guard.elements ||
            AsText(guard.elements->bytes()) == AsText(slot.OnHost(backend_).data.bytes()));
  });
}

void Segment::Run(Frame& frame) const {
  if (executable_ != nullptr) {
    std::vector<Memory> inputs;
    inputs.reserve(inputs_.size());
    for (const ir::ValueId id : inputs_) {
      inputs.push_back(frame.at(id).OnDevice(backend_));
    }
    std::vector<Memory> results = executable_->Run(inputs);
    for (size_t i = 0; i < results.size(); ++i) {
      frame.insert_or_assign(outputs_[i].first, Slot(outputs_[i].second, std::move(results[i])));
    }
  }
  for (const auto& [id, slot] : folded_outputs_) {
    frame.insert_or_assign(id, slot);
  }
  for (const ir::ValueId id : spent_) {
    frame.erase(id);
  }
}

}  // namespace gconv::plan
