#include "repro/placeholders.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <unordered_set>
#include <utility>

#include "base/dtype.h"
#include "base/elements.h"
#include "base/error.h"
#include "ir/formula.h"
#include "ir/pytorch.h"
#include "repro/slice.h"

namespace gconv::repro {
namespace {

class PlaceholderFinder {
 public:
  PlaceholderFinder(DependencyGraph& whole, const Runner& run)
      : whole_(whole), function_(whole.function()), run_(run) {
    for (const ir::ValueId id : function_.body().inputs) {
      if (const std::optional<Input>& input = whole[id].placeholder) {
        BindSymbols(function_.values[id].type, input->shape);
        is_differentiated_ = is_differentiated_ || input->requires_grad;
      }
    }
  }

  // `owner` is the branch or loop that the graph is a region of, if that ran without an error.
  void VisitGraph(ir::GraphId graph, std::optional<size_t> owner) {
    std::vector<size_t> steps;
    ListSteps(graph, steps);
    Evaluate(steps);
    for (const size_t step : steps) {
      const ir::Node& node = *whole_.parts()[step].node;
      if (owner && failing_.contains(step)) {
        whole_.AddNeed(step, *owner);  // It guards this step against such values.
      }
      for (const ir::GraphId region : IsControlFlow(node) ? RegionsOf(node) : Regions()) {
        EnterLoop(node, function_.graphs[region]);
        VisitGraph(region, failing_.contains(step) ? std::nullopt : std::optional(step));
      }
    }
  }

 private:
  using Regions = std::vector<ir::GraphId>;

  // The parts that run one after another in a graph, through any modes.
  void ListSteps(ir::GraphId graph, std::vector<size_t>& steps) const {
    for (const size_t part : whole_.PartsOf(graph)) {
      const ir::Node& node = *whole_.parts()[part].node;
      if (IsMode(node)) {
        ListSteps(RegionsOf(node).at(0), steps);
      } else {
        steps.push_back(part);
      }
    }
  }

  // Runs the steps together. If that fails it runs each half, so that a failing step spoils no
  // other.
  void Evaluate(std::span<const size_t> steps) {
    if (steps.empty()) {
      return;
    }
    Selection selection(whole_.parts()[steps.back()].end - steps.front());
    std::iota(selection.begin(), selection.end(), steps.front());
    const std::vector<ir::ValueId> values = whole_.Returnable(selection);
    try {
      const std::vector<Array> arrays =
          run_(Slice(whole_, whole_.WithDependencies(selection), values, ResultTime::kWhenDefined));
      for (size_t i = 0; i < values.size(); ++i) {
        Set(values[i], RealInput("", arrays[i]));
      }
    } catch (const Error& error) {
      if (steps.size() > 1) {
        Evaluate(steps.first(steps.size() / 2));
        Evaluate(steps.subspan(steps.size() / 2));
        return;
      }
      if (error.code() != ErrorCode::kUnsupported) {
        failing_.insert(steps[0]);
      }
      std::ranges::for_each(values, [&](ir::ValueId id) { SetRandom(id); });
    }
  }

  // Gives the inputs of a loop's region their values in the first iteration.
  void EnterLoop(const ir::Node& loop, const ir::Graph& region) {
    for (size_t i = 0; i < region.inputs.size(); ++i) {
      std::optional<Input> first;
      if (loop.op.name == "Loop" && i < 2) {
        const DType dtype =
            i == 0 ? DType::kInt64 : DType::kBool;  // The count, and whether to go on.
        first = RealInput("", MakeArray<int64_t>(dtype, {}, {static_cast<int64_t>(i)}));
      } else if (loop.op.name != "Scan" && i < loop.inputs.size()) {
        first = ValueOf(loop.inputs[i]);
      }
      if (first) {
        Set(region.inputs[i], *std::move(first));
      } else {
        SetRandom(region.inputs[i]);
      }
    }
  }

  std::optional<Input> ValueOf(const ir::Datum& operand) const {
    if (const auto* number = operand.As<int64_t>()) {
      return RealInput("", MakeArray<int64_t>(DType::kInt64, {}, {*number}));
    }
    const auto* id = operand.As<ir::ValueId>();
    if (id == nullptr) {
      return std::nullopt;
    }
    const ir::State& state = whole_.module().state;
    const ir::Weight* weight = FindWeight(function_.body(), *id);
    if (whole_[*id].placeholder || weight == nullptr ||
        state.tensors[state.entries[weight->entry].tensor].sparse) {
      return whole_[*id].placeholder;
    }
    return RealInput("", ToArray(state, state.entries[weight->entry].tensor));
  }

  void SetRandom(ir::ValueId id) {
    const ir::Type& type = function_.values[id].type;
    if (type.kind != ir::TypeKind::kTensor || !type.shape || BitWidth(type.dtype) < 8) {
      return;
    }
    Shape shape;
    for (const ir::Dim& dim : *type.shape) {
      shape.push_back(SizeOf(dim));
    }
    if (CheckedElementCount(shape)) {
      Set(id, RandomInput("", type.dtype, shape, static_cast<uint32_t>(id)));
    }
  }

  // Negative if it is not known.
  int64_t SizeOf(const ir::Dim& dim) const {
    const auto* formula = std::get_if<std::string>(&dim);
    if (formula == nullptr) {
      return std::holds_alternative<int64_t>(dim) ? std::get<int64_t>(dim) : -1;
    }
    if (const auto bound = symbols_.find(*formula); bound != symbols_.end()) {
      return bound->second;
    }
    const int64_t size = ir::EvaluateSize(*formula, symbols_).value_or(-1);
    return size <= kMaxElements ? size : -1;
  }

  void Set(ir::ValueId id, Input input) {
    const ir::Type& type = function_.values[id].type;
    BindSymbols(type, input.shape);
    input.device = type.device;
    input.requires_grad =
        is_differentiated_ && type.kind == ir::TypeKind::kTensor && IsFloat(input.dtype);
    input.leaf = !input.requires_grad;
    whole_.SetPlaceholder(id, std::move(input));
  }

  void BindSymbols(const ir::Type& type, const Shape& shape) {
    for (size_t axis = 0; type.shape && axis < std::min(shape.size(), type.shape->size()); ++axis) {
      if (const auto* symbol = std::get_if<std::string>(&(*type.shape)[axis])) {
        symbols_.emplace(*symbol, shape[axis]);
      }
    }
  }

  DependencyGraph& whole_;
  const ir::Function& function_;
  const Runner& run_;
  ir::SizeBindings symbols_;
  std::unordered_set<size_t> failing_;  // The steps that refuse their values.
  bool is_differentiated_ = false;
};

}  // namespace

void FindPlaceholders(DependencyGraph& whole, const Runner& run) {
  PlaceholderFinder(whole, run).VisitGraph(ir::kBody, std::nullopt);
}

}  // namespace gconv::repro
