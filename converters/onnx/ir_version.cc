#include "converters/onnx/ir_version.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <unordered_set>

namespace gconv::onnx {
namespace {

// The version that brought each feature.
constexpr int64_t kOpsetImports = 3;
constexpr int64_t kWeightsThatAreNotInputs = 4;
constexpr int64_t kSparseTensors = 6;
constexpr int64_t kSequencesAndMaps = 6;
constexpr int64_t kOptionalAndSparseTypes = 8;
constexpr int64_t kFunctions = 8;
constexpr int64_t kAttributeDefaults = 9;
constexpr int64_t kOverloads = 10;
constexpr int64_t kMetadataOnParts = 10;
constexpr int64_t kTypesInFunctions = 10;

// Each row holds from its opset or dtype onwards.
struct OpsetRow {
  std::string_view domain;
  int64_t opset;
  int64_t version;
};

constexpr std::string_view kMlDomain = "ai.onnx.ml";
constexpr auto kOpsetRows = std::to_array<OpsetRow>({
    {ir::kOnnxDomain, 9, 4},
    {ir::kOnnxDomain, 10, 5},
    {ir::kOnnxDomain, 11, 6},
    {ir::kOnnxDomain, 12, 7},
    {ir::kOnnxDomain, 15, 8},
    {ir::kOnnxDomain, 19, 9},
    {ir::kOnnxDomain, 21, 10},
    {ir::kOnnxDomain, 23, 11},
    {ir::kOnnxDomain, 24, 12},
    {ir::kOnnxDomain, 25, 13},
    {kMlDomain, 2, 6},
    {kMlDomain, 3, 8},
    {kMlDomain, 4, 9},
    {kMlDomain, 5, 10},
});

struct DTypeRow {
  DType dtype;
  int64_t version;
};

constexpr auto kDTypeRows = std::to_array<DTypeRow>({
    {DType::kBFloat16, 4},
    {DType::kFloat8E4M3FN, 9},
    {DType::kUInt4, 10},
    {DType::kFloat4E2M1, 11},
    {DType::kFloat8E8M0, 12},
    {DType::kUInt2, 13},
});

class VersionFinder {
 public:
  int64_t version() const { return version_; }

  void Visit(const ir::Tensor& tensor) {
    Visit(tensor.dtype);
    Visit(tensor.notes);
    Need(kSparseTensors, tensor.sparse.has_value());
  }

  void Visit(const ir::Function& function) {
    const bool local = function.role == ir::Role::kOperator;
    Need(kFunctions, local);
    Need(kOverloads, !function.name.overload.empty());
    Visit(function.notes);
    for (const ir::Opset& opset : function.opsets) {
      for (const OpsetRow& row : kOpsetRows) {
        Need(row.version, opset.domain == row.domain && opset.version >= row.opset);
      }
    }
    for (const ir::Attribute& attribute : function.attributes) {
      Need(kAttributeDefaults, !attribute.value.Is<ir::None>());
    }
    for (const ir::Value& value : function.values) {
      Need(kTypesInFunctions, local && value.type.kind != ir::TypeKind::kUnknown);
      Visit(value.type);
      Visit(value.notes);
    }
    for (const ir::Graph& graph : function.graphs) {
      Visit(graph);
    }
  }

 private:
  void Need(int64_t version, bool used) { version_ = std::max(version_, used ? version : 0); }

  void Visit(const ir::Notes& notes) { Need(kMetadataOnParts, !notes.metadata.empty()); }

  void Visit(DType dtype) {
    for (const DTypeRow& row : kDTypeRows) {
      Need(row.version, dtype >= row.dtype);
    }
  }

  void Visit(const ir::Type& type) {
    using enum ir::TypeKind;
    Visit(type.dtype);
    Need(kSequencesAndMaps, type.kind == kList || type.kind == kMap);
    Need(kOptionalAndSparseTypes, type.kind == kOptional || type.kind == kSparseTensor);
    for (const ir::Type& element : type.element) {
      Visit(element);
    }
  }

  void Visit(const ir::Graph& graph) {
    Visit(graph.notes);
    const std::unordered_set<ir::ValueId> inputs(graph.inputs.begin(), graph.inputs.end());
    for (const ir::Weight& weight : graph.weights) {
      Need(kWeightsThatAreNotInputs, !inputs.contains(weight.value));
    }
    for (const ir::Node& node : graph.nodes) {
      Need(kOverloads, !node.op.overload.empty());
      Visit(node.notes);
      ir::ForEachArgument<ir::Type>(node, [&](const ir::Type& type) { Visit(type); });
    }
    for (const ir::Result& result : graph.results) {
      Visit(result.type);
      Visit(result.notes);
    }
  }

  int64_t version_ = kOpsetImports;
};

}  // namespace

int64_t LowestIrVersion(const ir::Module& module) {
  VersionFinder finder;
  for (const ir::Tensor& tensor : module.state.tensors) {
    finder.Visit(tensor);
  }
  for (const ir::Function& function : module.functions) {
    finder.Visit(function);
  }
  return finder.version();
}

}  // namespace gconv::onnx
