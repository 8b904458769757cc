#include "lower/variants.h"

#include <algorithm>

#include "base/error.h"
#include "lower/guards.h"
#include "lower/ops.h"

namespace gconv::lower {
namespace {

// The parameters' trees without their values' ids.
std::vector<ir::Datum> Outlines(const ir::Function& function) {
  std::vector<ir::Datum> trees;
  for (const ir::Parameter& parameter : function.signature->parameters) {
    ir::ForEachLeaf<ir::ValueId>(trees.emplace_back(parameter.tree),
                                 [](ir::ValueId& id) { id = {}; });
  }
  return trees;
}

// Null if it holds in both.
const ir::Node* GradModeCheck(const ir::Function& function) {
  const std::vector<ir::Node>& nodes = function.body().nodes;
  const auto check =
      std::ranges::find(nodes, ir::OpName{"gconv", "check_grad_mode"}, &ir::Node::op);
  return check != nodes.end() ? &*check : nullptr;
}

// Inside its branch, a variant may rely on the sizes that it was traced with.
Region TranslateBranch(Translator& variant, const std::vector<Value>& inputs, bool is_last) {
  const ir::Function& function = variant.function();
  Emitter& emitter = variant.emitter();
  return emitter.AddRegion({}, [&](const auto&) {
    if (is_last) {
      emitter.Assert(PassesGuards(function, inputs, emitter), "the guards of every variant fail");
      emitter.FlushAssertions();
    }
    std::vector<Value> own = inputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const infer::TensorInfo info = *RecordedInfo(function.values[function.body().inputs[i]].type);
      if (info.dims != inputs[i].dims()) {
        own[i] = emitter.AddNode("Identity", {inputs[i]}, {}, {info})[0];
      }
    }
    return variant.Translate(ir::kBody, own);
  });
}

}  // namespace

bool TakeTheSameArguments(const ir::Function& first, const ir::Function& other) {
  const auto are_alike = [&](ir::ValueId a, ir::ValueId b) {
    const std::optional<infer::TensorInfo> x = RecordedInfo(first.values[a].type);
    const std::optional<infer::TensorInfo> y = RecordedInfo(other.values[b].type);
    return x && y && x->dtype == y->dtype && x->dims.size() == y->dims.size();
  };
  return Outlines(first) == Outlines(other) &&
         std::ranges::equal(first.body().inputs, other.body().inputs, are_alike);
}

bool ShareAGradMode(const ir::Function& first, const ir::Function& other) {
  const ir::Node* a = GradModeCheck(first);
  const ir::Node* b = GradModeCheck(other);
  return a == nullptr || b == nullptr || a->inputs == b->inputs;
}

std::vector<Value> TranslateFirstFitting(std::span<Translator> variants,
                                         const std::vector<Value>& inputs) {
  Emitter& emitter = variants[0].emitter();
  const Value fits = PassesGuards(variants[0].function(), inputs, emitter);
  const Region then = TranslateBranch(variants[0], inputs, false);
  const Region otherwise = variants.size() == 2
                               ? TranslateBranch(variants[1], inputs, true)
                               : emitter.AddRegion({}, [&](const auto&) {
                                   return TranslateFirstFitting(variants.subspan(1), inputs);
                                 });
  const auto are_alike = [](const infer::TensorInfo& a, const infer::TensorInfo& b) {
    return a.dtype == b.dtype && a.dims.size() == b.dims.size();
  };
  if (!std::ranges::equal(then.results, otherwise.results, are_alike)) {
    Fail(ErrorCode::kUnsupported, "the variants' results differ in number, dtype or rank");
  }
  return If(fits, then, otherwise);
}

}  // namespace gconv::lower
