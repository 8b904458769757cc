#include "lower/emitter.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/elements.h"
#include "base/error.h"
#include "base/ranges.h"
#include "base/text.h"
#include "base/unique_names.h"
#include "lower/ops.h"
#include "lower/passes/dead_nodes.h"
#include "lower/passes/renumber.h"

namespace gconv::lower {
namespace {

constexpr auto kLateDTypes = std::to_array<std::pair<DType, int64_t>>({
    {DType::kFloat8E4M3FN, 19},
    {DType::kFloat8E4M3FNUZ, 19},
    {DType::kFloat8E5M2, 19},
    {DType::kFloat8E5M2FNUZ, 19},
    {DType::kUInt4, 21},
    {DType::kInt4, 21},
    {DType::kFloat4E2M1, 23},
    {DType::kFloat8E8M0, 24},
    {DType::kUInt2, 25},
    {DType::kInt2, 25},
});

constexpr int64_t kNever = INT64_MAX;

int64_t FirstOpset(DType dtype) {
  const auto late = std::ranges::find(kLateDTypes, dtype, &std::pair<DType, int64_t>::first);
  if (late != kLateDTypes.end()) {
    return late->second;
  }
  return IsArithmetic(dtype) ? 0 : kNever;
}

void RequireDType(DType dtype, int64_t opset) {
  if (FirstOpset(dtype) == kNever) {
    Fail(ErrorCode::kUnsupported, "ONNX does not compute with {}", DTypeName(dtype));
  }
  if (FirstOpset(dtype) > opset) {
    Fail(ErrorCode::kUnsupported, "ONNX has no {} before opset {}. Ask for that opset.",
         DTypeName(dtype), FirstOpset(dtype));
  }
}

ir::Type TypeOf(const infer::TensorInfo& info) {
  return {.kind = ir::TypeKind::kTensor, .dtype = info.dtype, .shape = info.dims};
}

void NameValues(ir::Function& function) {
  UniqueNames names;
  std::vector<bool> named(function.values.size());
  const auto claim = [&](ir::ValueId id) {
    if (!named[Index(id)]) {
      named[Index(id)] = true;
      function.values[id].name = names.Claim(function.values[id].name);
    }
  };
  std::ranges::for_each(function.body().inputs, claim);
  std::ranges::for_each(function.body().results, claim, &ir::Result::value);
  std::ranges::for_each(function.body().weights, claim, &ir::Weight::value);
  for (size_t index = 0; index < function.values.size(); ++index) {
    claim(static_cast<ir::ValueId>(index));
  }
}

// As PyTorch's own exporter has them: "/encoder/fc/Gemm".
void NameNodes(ir::Function& function) {
  UniqueNames names;
  for (ir::Graph& graph : function.graphs) {
    for (ir::Node& node : graph.nodes) {
      std::string path = std::exchange(node.module_path, {});
      std::ranges::replace(path, '.', '/');
      node.name = names.Claim(node.name.empty()
                                  ? Format("{}{}/{}", path.empty() ? "" : "/", path, node.op.name)
                                  : node.name);
    }
  }
}

// `x` in a shape that depends on `zero`. There is one Reshape, since optimisers join several.
Value WithDependency(Value x, Value zero) {
  if (x.rank() > 0) {
    return Op({{x.dtype(), x.dims()}}, "Reshape", {x, Op("Shape", {x}) + zero},
              {{"allowzero", 1}})[0];
  }
  const Value vector = Op({{x.dtype(), {1}}}, "Reshape", {x, Ints(x.emitter(), {1}) + zero})[0];
  return Gather(vector, 0, Int(x.emitter(), 0));
}

void RequireResult(bool has_result) {
  if (!has_result) {
    Fail(ErrorCode::kUnsupported, "ONNX cannot keep an assertion in a graph that has no results");
  }
}

}  // namespace

bool OpsetHasDType(DType dtype, int64_t opset) {
  return FirstOpset(dtype) <= opset || KindOf(dtype) == DTypeKind::kComplex;
}

Emitter::Emitter(ir::State& state, int64_t opset, bool has_f16)
    : state_(state), opset_(opset), has_f16_(has_f16) {
  function_.opsets = {{std::string(ir::kOnnxDomain), opset}};
  scopes_.push_back({function_.graphs.Add({})});
}

const Array* Emitter::AsConstant(ir::ValueId id) const {
  const std::optional<Array>& constant = records_[Index(id)].constant;
  return constant ? &*constant : nullptr;
}

Value Emitter::AddValue(std::string name, infer::TensorInfo info) {
  records_.push_back({std::move(info)});
  return {*this, function_.values.Add({std::move(name)})};
}

Value Emitter::AddInput(std::string name, infer::TensorInfo info) {
  RequireDType(info.dtype, opset_);
  const Value input = AddValue(std::move(name), std::move(info));
  function_.values[input.id()].type = TypeOf(input.info());
  graph().inputs.push_back(input.id());
  return input;
}

Value Emitter::AddWeight(std::string name, ir::EntryId entry) {
  const ir::Tensor& tensor = state_.tensors[state_.entries[entry].tensor];
  const Value weight =
      AddValue(std::move(name), {tensor.dtype, Dims(tensor.sizes.begin(), tensor.sizes.end())});
  SetDefault(weight, entry);
  return weight;
}

void Emitter::SetDefault(Value input, ir::EntryId entry) {
  function_.body().weights.push_back({input.id(), entry});
}

Value Emitter::AddConstant(const Array& array) {
  const auto [found, added] =
      constants_.try_emplace({array.dtype, array.shape, AsText(array.data.bytes())});
  if (added) {
    infer::TensorInfo info{array.dtype, Dims(array.shape.begin(), array.shape.end())};
    if (array.dtype == DType::kInt64 && array.shape.size() <= 1 &&
        ElementCount(array.shape) <= 2 * kMaxRank) {
      const Shape elements = ToVector<int64_t>(array);
      info.elements.emplace(elements.begin(), elements.end());
    }
    found->second = AddValue("constant", std::move(info)).id();
    records_.back().constant = array;
  }
  return {*this, found->second};
}

std::vector<Value> Emitter::AddNode(std::string_view name, const Inputs& inputs,
                                    std::vector<ir::Attribute> attributes,
                                    const std::vector<infer::TensorInfo>& results) {
  ir::Node node{.op = {std::string(ir::kOnnxDomain), std::string(name)},
                .attributes = std::move(attributes),
                .module_path = origin_.module_path};
  std::vector<std::optional<ir::ValueId>> key;
  for (const std::optional<Value>& input : inputs) {
    key.push_back(input ? std::optional(input->id()) : std::nullopt);
    node.inputs.push_back(input ? ir::Datum(input->id()) : ir::Datum());
    RequireDType(input ? input->dtype() : DType::kBool, opset_);
  }
  while (node.inputs.back().Is<ir::None>()) {
    node.inputs.pop_back();
  }
  std::vector<Value> outputs;
  const bool may_repeat = name != "Identity" && !name.starts_with("Random");
  auto& earlier = scopes_.back().nodes_by_inputs;
  for (auto [at, end] = earlier.equal_range(key); at != end && may_repeat; ++at) {
    const ir::Node& existing = graph().nodes[at->second];
    if (existing.op == node.op && existing.attributes == node.attributes &&
        existing.outputs.size() == results.size()) {
      for (const std::optional<ir::ValueId> output : existing.outputs) {
        outputs.emplace_back(*this, *output);
      }
      return outputs;
    }
  }
  for (const infer::TensorInfo& info : results) {
    RequireDType(info.dtype, opset_);
    outputs.push_back(AddValue(origin_.name.empty() ? "value" : origin_.name, info));
    records_.back().result_of = scopes_.back().id;
    node.outputs.emplace_back(outputs.back().id());
  }
  earlier.emplace(std::move(key), graph().nodes.size());
  bool asserts = false;
  ir::ForEachArgument<ir::GraphId>(
      node, [&](ir::GraphId id) { asserts |= std::ranges::count(asserting_regions_, id) > 0; });
  graph().nodes.push_back(std::move(node));
  if (asserts) {
    RequireResult(!outputs.empty());
    DependOn(Min(Op({{DType::kInt64}}, "Size", {outputs[0]})[0], Int(*this, 0)));
  }
  return outputs;
}

Region Emitter::AddRegion(const std::vector<infer::TensorInfo>& inputs, const Body& body) {
  const Origin origin = origin_;
  Region region{function_.graphs.Add({})};
  scopes_.push_back({region.id});
  const auto values = MapTo<Value>(
      inputs, [&](const infer::TensorInfo& info) { return AddInput("carried", info); });
  const std::vector<Value> results = body(values);
  if (scopes_.back().checked_zero) {
    asserting_regions_.push_back(region.id);
  }
  for (const Value result : results) {
    AddResult(result);
    region.results.push_back(result.info());
  }
  scopes_.pop_back();
  origin_ = origin;
  return region;
}

void Emitter::AddResult(Value value, std::string name) {
  const ir::Type type = TypeOf(value.info());
  if (const std::optional<Value> zero = std::exchange(scopes_.back().checked_zero, {})) {
    value = WithDependency(value, *zero);
  }
  if (records_[Index(value.id())].result_of != scopes_.back().id) {
    value = AddNode("Identity", {value}, {}, {{type.dtype, *type.shape}})[0];
  }
  records_[Index(value.id())].result_of.reset();
  if (!name.empty()) {
    function_.values[value.id()].name = std::move(name);
  }
  graph().results.push_back({value.id(), type});
}

void Emitter::Assert(Value condition, std::string_view message) {
  const Value index = Cast(Not(condition), DType::kInt64);
  if (index.AsInt() == 0) {
    return;
  }
  const Value zero = Op({{DType::kInt64}}, "Gather", {Ints(*this, {0}), index})[0];
  if (ir::Node& last = graph().nodes.back(); last.outputs[0] == zero.id()) {
    last.name = Escape(message);
  }
  // A runtime that checks no index then finds that the result does not fit its shape.
  DependOn(zero + index);
}

void Emitter::FlushAssertions() {
  if (const std::optional<Value> zero = std::exchange(scopes_.back().checked_zero, {})) {
    DependOn(WithDependency(Int(*this, 0), *zero));
  }
}

void Emitter::DependOn(Value zero) {
  std::optional<Value>& checked = scopes_.back().checked_zero;
  checked = checked ? zero + *checked : zero;
}

void Emitter::Refine(Value value, const Dims& recorded) {
  Dims& dims = records_[Index(value.id())].info.dims;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (std::holds_alternative<std::monostate>(dims[axis]) || infer::Fixed(recorded[axis])) {
      dims[axis] = recorded[axis];
    }
  }
}

ir::Function Emitter::Finish() && {
  RequireResult(!scopes_.back().checked_zero);
  passes::RemoveDeadNodes(function_);
  std::vector<bool> used(function_.values.size());
  for (const ir::Node& node : function_.body().nodes) {
    ForEachUse(function_, node, [&](ir::ValueId id) { used[Index(id)] = true; });
  }
  UniqueNames entry_names;
  for (const ir::Entry& entry : state_.entries) {
    entry_names.Reserve(entry.name);
  }
  for (size_t index = 0; index < records_.size(); ++index) {
    if (const std::optional<Array>& constant = records_[index].constant; constant && used[index]) {
      const ir::EntryId entry =
          state_.entries.Add({entry_names.Claim("constant"), ir::AddTensor(state_, *constant),
                              ir::EntryKind::kAttribute});
      function_.body().weights.push_back({static_cast<ir::ValueId>(index), entry});
    }
  }
  passes::Renumber(function_);
  NameValues(function_);
  NameNodes(function_);
  return std::move(function_);
}

}  // namespace gconv::lower
