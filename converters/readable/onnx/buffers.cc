#include "converters/readable/onnx/buffers.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "base/dtype.h"

namespace gconv::readable::onnx {
namespace {

// A set of positions among a node's inputs.
using Positions = uint32_t;

constexpr Positions From(int first) {
  return ~Positions{0} << first;
}

template <typename... Position>
constexpr Positions At(Position... position) {
  return ((Positions{1} << position) | ...);
}

bool Has(Positions positions, size_t position) {
  return (positions >> std::min<size_t>(position, 31) & 1) != 0;
}

// How an operator, of ONNX or of onnxruntime, uses its inputs.
struct Uses {
  std::string_view op;
  Positions fixed = 0;
  Positions fixed_if_scalar = 0;  // A number there is a bound or an exponent, and a tensor is data.
  Positions forwarded = 0;        // The result is these in another shape or dtype.
};

constexpr auto kUses = std::to_array<Uses>({
    {.op = "BatchNormalization", .fixed = At(3, 4)},
    {.op = "Cast", .forwarded = At(0)},
    {.op = "CastLike", .forwarded = At(0)},
    {.op = "Clip", .fixed = From(1)},
    {.op = "Concat", .forwarded = From(0)},
    {.op = "DequantizeLinear", .fixed = From(1)},
    {.op = "Dropout", .fixed = From(1)},
    {.op = "Equal", .fixed_if_scalar = From(0)},
    {.op = "Expand", .forwarded = At(0)},
    {.op = "Greater", .fixed_if_scalar = From(0)},
    {.op = "GreaterOrEqual", .fixed_if_scalar = From(0)},
    {.op = "GroupQueryAttention", .fixed = At(7, 8)},
    {.op = "Identity", .forwarded = At(0)},
    {.op = "Less", .fixed_if_scalar = From(0)},
    {.op = "LessOrEqual", .fixed_if_scalar = From(0)},
    {.op = "MatMulNBits", .fixed = At(2, 3)},
    {.op = "Max", .fixed_if_scalar = From(0)},
    {.op = "MelWeightMatrix", .fixed = From(0)},
    {.op = "Min", .fixed_if_scalar = From(0)},
    {.op = "NegativeLogLikelihoodLoss", .fixed = At(2)},
    {.op = "NonMaxSuppression", .fixed = From(2)},
    {.op = "OneHot", .fixed = From(0)},
    {.op = "Pad", .fixed = From(1)},
    {.op = "Pow", .fixed_if_scalar = At(1)},
    {.op = "QLinearConv", .fixed = From(0)},
    {.op = "QLinearMatMul", .fixed = From(0)},
    {.op = "QuantizeLinear", .fixed = From(1)},
    {.op = "Range", .fixed = From(0)},
    {.op = "Reshape", .fixed = At(1), .forwarded = At(0)},
    {.op = "Resize", .fixed = From(1)},
    {.op = "RotaryEmbedding", .fixed = From(1)},
    {.op = "STFT", .fixed = From(1)},
    {.op = "SoftmaxCrossEntropyLoss", .fixed = At(2)},
    {.op = "Squeeze", .forwarded = At(0)},
    {.op = "Unsqueeze", .forwarded = At(0)},
    {.op = "Upsample", .fixed = From(1)},
    {.op = "Where", .fixed_if_scalar = From(1)},
});

using QualifiedValue = std::pair<const ir::Function*, ir::ValueId>;

// The values that some operator uses as untrainable, and those that they are copied from.
class FixedValues {
 public:
  explicit FixedValues(const ir::Module& module) {
    for (const ir::Function& function : module.functions) {
      callees_.emplace(function.name, &function);
    }
    for (const ir::Function& function : module.functions) {
      for (const ir::Graph& graph : function.graphs) {
        for (const ir::Node& node : graph.nodes) {
          AddNode(function, node);
        }
      }
    }
    AddSources(fixed_);
    AddSources(fixed_if_scalar_);
  }

  bool Contains(const QualifiedValue& place, bool is_scalar) const {
    return fixed_.contains(place) || (is_scalar && fixed_if_scalar_.contains(place));
  }

 private:
  void AddNode(const ir::Function& function, const ir::Node& node) {
    const auto callee = callees_.find(node.op);
    const auto* uses = std::ranges::find(kUses, node.op.name, &Uses::op);
    for (size_t position = 0; position < node.inputs.size(); ++position) {
      const auto* id = node.inputs[position].As<ir::ValueId>();
      if (id != nullptr && callee != callees_.end()) {
        AddArgument(*callee->second, position, {&function, *id});
      } else if (id != nullptr && uses != kUses.end()) {
        AddUse(*uses, node, position, {&function, *id});
      }
    }
  }

  void AddArgument(const ir::Function& callee, size_t position, const QualifiedValue& argument) {
    if (position < callee.body().inputs.size()) {
      sources_.emplace(QualifiedValue{&callee, callee.body().inputs[position]}, argument);
    }
  }

  void AddUse(const Uses& uses, const ir::Node& node, size_t position,
              const QualifiedValue& input) {
    if (Has(uses.fixed, position)) {
      fixed_.insert(input);
    }
    if (Has(uses.fixed_if_scalar, position)) {
      fixed_if_scalar_.insert(input);
    }
    if (Has(uses.forwarded, position) && !node.outputs.empty() && node.outputs[0]) {
      sources_.emplace(QualifiedValue{input.first, *node.outputs[0]}, input);
    }
  }

  void AddSources(std::set<QualifiedValue>& places) const {
    std::vector<QualifiedValue> pending(places.begin(), places.end());
    while (!pending.empty()) {
      auto [source, end] = sources_.equal_range(pending.back());
      for (pending.pop_back(); source != end; ++source) {
        if (places.insert(source->second).second) {
          pending.push_back(source->second);
        }
      }
    }
  }

  std::map<ir::OpName, const ir::Function*> callees_;
  std::multimap<QualifiedValue, QualifiedValue> sources_;
  std::set<QualifiedValue> fixed_;
  std::set<QualifiedValue> fixed_if_scalar_;
};

}  // namespace

std::unordered_set<ir::EntryId> FindBuffers(const ir::Module& module) {
  const FixedValues fixed(module);
  std::unordered_set<ir::EntryId> buffers;
  for (const ir::Function& function : module.functions) {
    for (const ir::Graph& graph : function.graphs) {
      for (const ir::Weight& weight : graph.weights) {
        const ir::Entry& entry = module.state.entries[weight.entry];
        const ir::Tensor& tensor = module.state.tensors[entry.tensor];
        if (IsFloat(tensor.dtype) &&
            (entry.kind != ir::EntryKind::kParameter ||
             fixed.Contains({&function, weight.value}, tensor.sizes.empty()))) {
          buffers.insert(weight.entry);
        }
      }
    }
  }
  return buffers;
}

}  // namespace gconv::readable::onnx
