#include "lower/translator.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/ranges.h"
#include "base/text.h"
#include "lower/rules/rules.h"

namespace gconv::lower {
namespace {

std::vector<const ir::Node*> NodesWithoutRule(const ir::Function& function) {
  std::vector<const ir::Node*> nodes;
  for (const ir::Graph& graph : function.graphs) {
    for (const ir::Node& node : graph.nodes) {
      if (FindRule(node.op) == nullptr) {
        nodes.push_back(&node);
      }
    }
  }
  return nodes;
}

void RequireRules(const ir::Function& function) {
  std::set<std::string> missing;
  for (const ir::Node* node : NodesWithoutRule(function)) {
    missing.insert(ToString(node->op));
  }
  if (!missing.empty()) {
    Fail(ErrorCode::kUnsupported, "gconv cannot express these PyTorch operators in ONNX: {}",
         Join(std::vector(missing.begin(), missing.end()), ", "));
  }
}

// Whether an operator that gives a scalar gives one for each element, if arrays replace its
// scalars.
bool TakesArraysForScalars(const ir::OpName& op) {
  constexpr std::string_view kNames =
      " __and__ __or__ __xor__ _to_copy abs add bitwise_and bitwise_not bitwise_or bitwise_xor"
      " ceil clamp clamp_max clamp_min clone cos div eq exp exp2 floor floor_divide fmod full_like"
      " ge gt index le log log1p log2 logical_and logical_not logical_or lt masked_fill maximum"
      " minimum mul ne neg new_full new_ones new_zeros ones_like pow reciprocal relu remainder"
      " rsqrt rsub sigmoid sin sqrt square sub tanh to where zeros_like ";
  return op.domain == ir::kAtenDomain && kNames.find(" " + op.name + " ") != std::string_view::npos;
}

bool Compatible(const ir::Dim& a, const ir::Dim& b) {
  return !infer::Fixed(a) || !infer::Fixed(b) || a == b;
}

void CheckRecordedType(Value value, const ir::Type& type) {
  const std::optional<infer::TensorInfo> recorded = RecordedInfo(type);
  if (!recorded) {
    return;
  }
  if (recorded->dtype != value.dtype() ||
      !std::ranges::equal(recorded->dims, value.dims(), Compatible)) {
    Fail(ErrorCode::kUnsupported, "gconv would compute {}, but PyTorch recorded {}",
         ToString(ir::Type{ir::TypeKind::kTensor, value.dtype(), value.dims()}), ToString(type));
  }
  value.emitter().Refine(value, recorded->dims);
}

}  // namespace

std::optional<infer::TensorInfo> RecordedInfo(const ir::Type& type) {
  switch (type.kind) {
    case ir::TypeKind::kInt:
      return infer::TensorInfo{DType::kInt64};
    case ir::TypeKind::kFloat:
      return infer::TensorInfo{DType::kFloat64};
    case ir::TypeKind::kBool:
      return infer::TensorInfo{DType::kBool};
    default:
      break;
  }
  if (type.kind != ir::TypeKind::kTensor || type.dtype == DType::kUndefined || !type.shape) {
    return std::nullopt;
  }
  const auto is_valid = [](const ir::Dim& dim) {
    const int64_t size = infer::Fixed(dim).value_or(0);
    return size >= 0 && size <= kMaxElements;
  };
  if (std::ssize(*type.shape) > kMaxRank || !std::ranges::all_of(*type.shape, is_valid)) {
    Fail(ErrorCode::kBadFile, "no tensor can be {}", ToString(type));
  }
  return infer::TensorInfo{type.dtype, *type.shape};
}

Translator::Translator(const ir::Function& function, const ir::State& state, Emitter& emitter,
                       ir::RefusalHandler refuse)
    : function_(function),
      state_(state),
      emitter_(emitter),
      refuse_(std::move(refuse)),
      read_(function.values.size()),
      values_(function.values.size()) {
  if (!refuse_) {
    RequireRules(function);
  }
  for (const ir::Node* node : NodesWithoutRule(function)) {
    Refuse(*node, "gconv cannot express it in ONNX");
  }
  const auto note = [&](ir::ValueId id) { read_[Index(id)] = true; };
  for (const ir::Node& node : function.body().nodes) {
    ForEachUse(function, node, note);
  }
  std::ranges::for_each(function.body().results, note, &ir::Result::value);
}

Value Translator::Lookup(ir::ValueId id) const {
  if (IsComplex(id)) {
    Fail(ErrorCode::kUnsupported, "{} is complex, and must be real here. Use torch.view_as_real.",
         Quote(function_.values[id].name));
  }
  if (!values_[Index(id)]) {
    const ir::Value& value = function_.values[id];
    Fail(ErrorCode::kUnsupported, "{} is {}, which ONNX does not compute with at opset {}",
         Quote(value.name), ToString(value.type), emitter_.opset());
  }
  return *values_[Index(id)];
}

std::vector<Value> Translator::Translate(ir::GraphId id, const std::vector<Value>& inputs) {
  const ir::Graph& graph = function_.graphs[id];
  if (inputs.size() != graph.inputs.size()) {
    Fail(ErrorCode::kBadFile, "its region takes {} inputs, not {}", graph.inputs.size(),
         inputs.size());
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    Bind(graph.inputs[i], inputs[i]);
  }
  for (const ir::Node& node : graph.nodes) {
    if (refuse_) {
      TranslateOrRefuse(node);
    } else {
      WithContext([&] { return Describe(function_, node); }, [&] { Translate(node); });
    }
  }
  if (id == ir::kBody && has_refused()) {
    return {};
  }
  return MapTo<Value>(graph.results,
                      [&](const ir::Result& result) { return Lookup(result.value); });
}

Value Translator::TranslateForEachElement(ir::GraphId id, std::vector<Value> arrays,
                                          const std::vector<Value>& captured) {
  const ir::Graph& graph = function_.graphs[id];
  if (graph.inputs.size() != arrays.size() + captured.size() || graph.results.size() != 1) {
    Fail(ErrorCode::kBadFile, "its function has the wrong number of inputs or results");
  }
  broadcast_.insert(graph.inputs.begin(), graph.inputs.begin() + std::ssize(arrays));
  for (const ir::Node& node : graph.nodes) {
    bool varies = false;
    ForEachUse(function_, node, [&](ir::ValueId value) { varies |= broadcast_.contains(value); });
    for (const std::optional<ir::ValueId> output : node.outputs) {
      if (!varies || !output) {
        continue;
      }
      const ir::Type& type = function_.values[*output].type;
      if (!TakesArraysForScalars(node.op) || type.kind != ir::TypeKind::kTensor ||
          type.shape != Dims()) {
        Fail(ErrorCode::kUnsupported, "its function calls {}, which is not pointwise there",
             ToString(node.op));
      }
      broadcast_.insert(*output);
    }
  }
  arrays.insert(arrays.end(), captured.begin(), captured.end());
  return Translate(id, arrays)[0];
}

void Translator::Refuse(const ir::Node& node, const std::string& reason) {
  refused_.insert(&node);
  refuse_(function_, node, reason);
}

void Translator::TranslateOrRefuse(const ir::Node& node) {
  // An operand is lost if its node was refused and it has no recorded type.
  bool lost = refused_.contains(&node);
  ForEachArgument<ir::ValueId>(node, [&](ir::ValueId id) {
    lost |= has_refused() && !values_[Index(id)] && !IsComplex(id);
  });
  try {
    if (!lost) {
      Translate(node);
      return;
    }
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kUnsupported) {
      throw;
    }
    Refuse(node, error.what());
  }
  for (const std::optional<ir::ValueId> output : node.outputs) {
    if (const auto info = output ? RecordedInfo(function_.values[*output].type) : std::nullopt) {
      Bind(*output, emitter_.AddValue("unknown", *info));
    }
  }
}

void Translator::Translate(const ir::Node& node) {
  const bool has_output = !node.outputs.empty() && node.outputs[0];
  emitter_.set_origin(
      {has_output ? function_.values[*node.outputs[0]].name : node.op.name, node.module_path});
  Call call(*this, node);
  bool is_complex = false;
  ir::ForEachArgument<ir::ValueId>(node, [&](ir::ValueId id) { is_complex |= IsComplex(id); });
  ir::ForEachArgument<std::complex<double>>(node, [&](std::complex<double>) { is_complex = true; });
  const Results results = FindRule(node.op, is_complex)(call);
  call.RequireAllRead();
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (i < results.imaginary_parts().size() && node.outputs[i]) {
      ir::Type part = function_.values[*node.outputs[i]].type;
      part.dtype = PartType(part.dtype).value_or(part.dtype);
      CheckRecordedType(results.values()[i], part);
      CheckRecordedType(results.imaginary_parts()[i], part);
      Bind(*node.outputs[i], Complex{results.values()[i], results.imaginary_parts()[i]});
    } else if (i < results.values().size() && node.outputs[i]) {
      const Value result = results.values()[i];
      const ir::Type& type = function_.values[*node.outputs[i]].type;
      if (broadcast_.contains(*node.outputs[i])) {
        CheckRecordedType(result, {type.kind, type.dtype, result.dims()});
      } else {
        CheckRecordedType(result, type);
      }
      Bind(*node.outputs[i], results.values()[i]);
    } else if (call.Needs(i)) {
      Fail(ErrorCode::kUnsupported, "gconv does not compute its result {}", i);
    }
  }
}

}  // namespace gconv::lower
