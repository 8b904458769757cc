#include "runtime/segment.h"

#include <algorithm>
#include <functional>
#include <set>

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
        builder_(std::bind_front(&schedule::Backend::Supports, &segment.backend_)),
        padding_(TrackPadding()),
        tracer_(
            start.scope, builder_, [this](ir::ValueId id) { return Import(id); },
            padding_ ? &*padding_ : nullptr) {}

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
        if (segment_.ends_at_host_step_ || std::ranges::count(segment_.inputs_, need.value) == 0 ||
            PaddingOf(need.value) != nullptr) {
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
    if (padding_) {
      Unpad(id);
    }
    using Origins = decltype(Output::origin);
    const auto origins = Overloaded{
        [&](trace::Value value) -> Origins { return OriginOf(value); },
        [](trace::OpaqueSequence held) -> Origins { return Origin(held.id); },
        [](trace::EmptyOptional) -> Origins { return Origin(Slot::Nothing()); },
        [&](const trace::TracedSequence& elements) -> Origins {
          return MapTo<Origin>(*elements, [&](trace::Value element) { return OriginOf(element); });
        }};
    segment_.outputs_.push_back({id, std::visit(origins, *tracer_.Find(id))});
    if (const auto* computed =
            std::get_if<Computed>(std::get_if<Origin>(&segment_.outputs_.back().origin))) {
      computed_at_.emplace(id, computed->index);
    }
  }

  bool computes() const { return !computed_.empty(); }
  prim::Graph Finish() { return builder_.Finish(computed_); }

  // The donations among the executable's inputs and results. An input that is also passed on as it
  // is must stay so.
  std::vector<prim::Donation> Donations() const {
    std::vector<prim::Donation> donations;
    for (const auto [input, result] : start_.donations) {
      const ir::ValueId id = start_.graph.inputs[input];
      const auto place = std::ranges::find(segment_.inputs_, id);
      const auto computed = computed_at_.find(start_.graph.results[result].value);
      if (place != segment_.inputs_.end() && computed != computed_at_.end() &&
          !passed_on_.contains(id) && CountResults(id) == 0) {
        donations.push_back(
            {static_cast<size_t>(place - segment_.inputs_.begin()), computed->second});
      }
    }
    std::ranges::sort(donations, {}, &prim::Donation::output);
    return donations;
  }

  // The session could not tell the true length of any other padded result.
  void RequireOnlyCachesPadded() const {
    for (const Padding::Input& input : start_.padding->inputs) {
      const bool is_whole = !input.is_cache || grown_caches_.contains(input.position);
      if (!is_whole || CountResults(start_.graph.inputs[input.position]) > 0) {
        throw trace::Unpaddable{};
      }
    }
  }

 private:
  int64_t CountResults(ir::ValueId id) const {
    return std::ranges::count(start_.graph.results, id, &ir::Result::value);
  }

  std::optional<trace::PaddingTracker> TrackPadding() {
    if (start_.padding == nullptr) {
      return std::nullopt;
    }
    segment_.inputs_.push_back(SlackId(start_.scope.function()));
    return trace::PaddingTracker(builder_.Input({DType::kInt64, {}}), start_.padding->max_slack);
  }

  const Padding::Input* PaddingOf(ir::ValueId id) const {
    if (start_.padding == nullptr) {
      return nullptr;
    }
    const auto found = std::ranges::find(start_.padding->inputs, id, [&](const auto& input) {
      return start_.graph.inputs[input.position];
    });
    return found != start_.padding->inputs.end() ? &*found : nullptr;
  }

  // Gives a result its true value, unless it is the new value of a cache.
  void Unpad(ir::ValueId id) {
    const trace::Traced traced = *tracer_.Find(id);
    const auto* value = std::get_if<trace::Value>(&traced);
    if (value == nullptr) {
      return;
    }
    const trace::PaddedAxes padded = padding_->PaddingOf(*value);
    if (padded.axes.empty()) {
      tracer_.Bind(id, padding_->TrueValue(*value));
      return;
    }
    const auto donation = std::ranges::find(start_.donations, id, [&](const prim::Donation& pair) {
      return start_.graph.results[pair.output].value;
    });
    if (donation == start_.donations.end() || CountResults(id) > 1) {
      throw trace::Unpaddable{};
    }
    const ir::ValueId past = start_.graph.inputs[donation->input];
    const Padding::Input* cache = PaddingOf(past);
    if (cache == nullptr || padded != trace::PaddedAxes{{cache->axis}, true} ||
        value->type() != frame_.at(past).type()) {
      throw trace::Unpaddable{};
    }
    grown_caches_.insert(cache->position);
  }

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
    const trace::Value input = builder_.Input(slot.type());
    const Padding::Input* padded = PaddingOf(id);
    if (padded != nullptr && padded->is_cache) {
      return padding_->AddCache(input, padded->axis, start_.padding->room);
    }
    if (padded != nullptr) {
      padding_->AddInput(input, padded->axis);
    }
    return input;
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
      passed_on_.insert(segment_.inputs_[input->index]);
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
  std::optional<trace::PaddingTracker> padding_;
  trace::Tracer tracer_;
  std::vector<trace::Value> computed_;
  std::unordered_map<ir::ValueId, size_t> computed_at_;
  std::set<ir::ValueId> passed_on_;
  std::set<size_t> grown_caches_;  // By their positions among the inputs.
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
  const bool is_whole = end_ == nodes.size();
  if (start.padding != nullptr && !is_whole) {
    throw trace::Unpaddable{};
  }
  for (size_t position = start.position; position < end_; ++position) {
    for (const std::optional<ir::ValueId> output : nodes[position].outputs) {
      if (output && start.last_uses.at(*output) >= end_) {
        planner.Export(*output);
      }
    }
  }
  if (start.padding != nullptr) {
    planner.RequireOnlyCachesPadded();
  }
  for (const Guard& guard : guards_) {
    if (const auto use = start.last_uses.find(guard.value);
        use != start.last_uses.end() && use->second < end_) {
      last_used_.push_back(guard.value);
    }
  }
  if (planner.computes()) {
    rewrites::Rewritten rewritten =
        rewrites::Rewrite(planner.Finish(), backend.preferences(),
                          std::bind_front(&schedule::Backend::Supports, &backend), weights);
    rewrites::UnpackWeights(rewritten, backend, weights);
    if (is_whole) {
      in_place_ = prim::WriteInPlace(rewritten.graph, planner.Donations());
    }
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

std::vector<schedule::Memory> Segment::Compute(const Frame& frame) const {
  const auto inputs = MapTo<schedule::Memory>(
      inputs_, [&](ir::ValueId id) { return frame.at(id).OnDevice(backend_); });
  std::vector<schedule::Memory> results;
  try {
    results = executable_->Run(inputs);
  } catch (...) {
    if (executable_->wrote_state()) {
      for (const prim::Donation& donation : in_place_) {
        frame.at(inputs_[donation.input]).MarkTorn();
      }
    }
    throw;
  }
  for (const auto [input, output] : in_place_) {
    results.insert(results.begin() + static_cast<int64_t>(output), inputs[input]);
  }
  return results;
}

void Segment::Run(Frame& frame) const {
  std::vector<schedule::Memory> results;
  if (executable_ != nullptr) {
    results = Compute(frame);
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
