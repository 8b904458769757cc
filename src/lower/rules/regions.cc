// Branches and loops.

#include <algorithm>

#include "base/error.h"
#include "lower/rules/rules.h"
#include "lower/translator.h"

namespace gconv::lower {
namespace {

Value ToPredicate(Value x) {
  return Cast(Reshape(x, Shape()), DType::kBool);
}

Results Cond(Call& call) {
  const Value predicate = ToPredicate(call.Tensor(0, "predicate"));
  const auto branch = [&](std::string_view name) {
    return call.emitter().AddRegion(
        {}, [&](const auto&) { return call.translator().Translate(call.Region(name)); });
  };
  const Region then = branch("then");
  const Region otherwise = branch("otherwise");
  return If(predicate, then, otherwise);
}

// ONNX's Loop is given its first condition and computes each later one in its body, so the
// condition is written twice.
Results WhileLoop(Call& call) {
  Translator& translator = call.translator();
  const ir::GraphId condition = call.Region("condition");
  for (const ir::Node& node : translator.function().graphs[condition].nodes) {
    ir::ForEachArgument<ir::GraphId>(node, [](ir::GraphId) {
      Fail(ErrorCode::kUnsupported, "its condition has a branch or a loop in it");
    });
  }
  const auto goes_on = [&](const std::vector<Value>& carried) {
    const std::vector<Value> results = translator.Translate(condition, carried);
    if (results.size() != 1) {
      Fail(ErrorCode::kBadFile, "its condition has {} results", results.size());
    }
    return ToPredicate(results[0]);
  };
  std::vector<Value> initial;
  std::vector<infer::TensorInfo> carried;
  for (size_t i = 0; i < call.result_count(); ++i) {
    initial.push_back(call.Tensor(i, "carried value"));
    carried.push_back({initial.back().dtype(), initial.back().dims()});
  }
  Inputs inputs = {std::nullopt, goes_on(initial)};
  inputs.insert(inputs.end(), initial.begin(), initial.end());

  std::vector<infer::TensorInfo> parameters = {{DType::kInt64}, {DType::kBool}};
  parameters.insert(parameters.end(), carried.begin(), carried.end());
  const Region body = call.emitter().AddRegion(parameters, [&](const std::vector<Value>& values) {
    std::vector<Value> next =
        translator.Translate(call.Region("body"), {values.begin() + 2, values.end()});
    const auto keeps_type = [](Value value, const infer::TensorInfo& info) {
      return value.dtype() == info.dtype && value.dims() == info.dims;
    };
    if (!std::ranges::equal(next, carried, keeps_type)) {
      Fail(ErrorCode::kUnsupported, "its body may change the type of a carried value");
    }
    next.insert(next.begin(), goes_on(next));
    return next;
  });
  return Op(carried, "Loop", inputs, {{"body", body.id}});
}

// A `vmap`, as a loop over the slices. See passes/fold_vmaps.h.
Results MapSlices(Call& call) {
  const Value count = call.Size(0, "count");
  const std::vector<Value> tensors = call.Tensors(1, "tensors");
  const Shape in_axes = call.Ints(2, "in_dims");
  const Shape out_axes = call.Ints(3, "out_dims");
  if (in_axes.size() != tensors.size()) {
    Fail(ErrorCode::kBadFile, "it needs an axis for each tensor");
  }
  call.emitter().Assert(Less(Int(call.emitter(), 0), count), "vmap is given no slices");
  const Region body = call.emitter().AddRegion(
      {{DType::kInt64}, {DType::kBool}}, [&](const std::vector<Value>& given) {
        std::vector<Value> slices;
        slices.reserve(tensors.size());
        for (size_t i = 0; i < tensors.size(); ++i) {
          slices.push_back(Gather(tensors[i], in_axes[i], given[0]));
        }
        std::vector<Value> results = call.translator().Translate(call.Region("body"), slices);
        results.insert(results.begin(), given[1]);
        return results;
      });
  if (out_axes.empty() || out_axes.size() + 1 != body.results.size()) {
    Fail(ErrorCode::kUnsupported, "it needs results, and an axis for each");
  }
  std::vector<infer::TensorInfo> stacked;
  for (const infer::TensorInfo& slice : std::span(body.results).subspan(1)) {
    Dims& dims = stacked.emplace_back(infer::TensorInfo{slice.dtype, slice.dims}).dims;
    dims.insert(dims.begin(), ir::Dim());
  }
  const Inputs inputs = {count, Scalar(call.emitter(), DType::kBool, 1)};
  std::vector<Value> results = Op(stacked, "Loop", inputs, {{"body", body.id}});
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = MoveAxis(results[i], 0, out_axes[i]);
  }
  return results;
}

}  // namespace

std::vector<RuleRow> RegionRules() {
  return {
      {"gconv::map", MapSlices},
      {"torch::cond", Cond},
      {"torch::while_loop", WhileLoop},
  };
}

}  // namespace gconv::lower
