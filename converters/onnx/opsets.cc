#include "converters/onnx/opsets.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <unordered_set>

#include "base/ranges.h"

namespace gconv::onnx {
namespace {

struct ImplicitImport {
  std::string_view domain;
  int64_t version;  // The newest, which is what onnxruntime assumes.
};

constexpr auto kImplicitImports = std::to_array<ImplicitImport>({
    {"ai.onnx.ml", 5},
    {"com.microsoft", 1},
    {"com.microsoft.experimental", 1},
    {"com.microsoft.nchwc", 1},
});

bool ClashesWithIrDomain(std::string_view domain) {
  const std::string_view stem = domain.substr(0, domain.find_last_not_of('_') + 1);
  return stem == ir::kOnnxDomain || stem == ir::kAtenDomain;
}

std::vector<ir::Opset> ToOpsets(const Repeated<proto::OperatorSetIdProto>& imports) {
  return MapTo<ir::Opset>(imports, [&](const proto::OperatorSetIdProto& entry) {
    return ir::Opset{DomainFromFile(entry.domain()), entry.version()};
  });
}

bool IsCanonicalImport(const proto::OperatorSetIdProto& entry) {
  return entry.has_domain() && entry.domain() == DomainForFile(DomainFromFile(entry.domain())) &&
         entry.has_version() && entry.unknown_fields().empty();
}

}  // namespace

std::string DomainFromFile(const std::string& spelling) {
  if (spelling.empty() || spelling == "ai.onnx") {
    return std::string(ir::kOnnxDomain);
  }
  return ClashesWithIrDomain(spelling) ? spelling + '_' : spelling;
}

std::string DomainForFile(const std::string& domain) {
  if (domain == ir::kAtenDomain) {
    Fail(ErrorCode::kUnsupported, "PyTorch's operators cannot be written as ONNX");
  }
  if (domain.empty()) {
    Fail(ErrorCode::kUnsupported, "ONNX needs every operator to have a domain");
  }
  if (domain == ir::kOnnxDomain) {
    return "";
  }
  return ClashesWithIrDomain(domain) ? domain.substr(0, domain.size() - 1) : domain;
}

std::vector<ir::Opset> TakeOpsets(Repeated<proto::OperatorSetIdProto>& imports) {
  std::vector<ir::Opset> opsets = ToOpsets(imports);
  if (std::all_of(imports.begin(), imports.end(), IsCanonicalImport)) {
    imports.Clear();
  }
  return opsets;
}

void PutOpsets(Repeated<proto::OperatorSetIdProto>& imports, const std::vector<ir::Opset>& opsets) {
  if (ToOpsets(imports) == opsets) {
    return;
  }
  imports.Clear();
  for (const ir::Opset& opset : opsets) {
    proto::OperatorSetIdProto& entry = *imports.Add();
    entry.set_domain(DomainForFile(opset.domain));
    entry.set_version(opset.version);
  }
}

std::optional<ir::OpName> FindUnimported(const ir::Function& function) {
  std::unordered_set<std::string_view> imported;
  for (const ir::Opset& opset : function.opsets) {
    imported.insert(opset.domain);
  }
  for (const ir::Graph& graph : function.graphs) {
    for (const ir::Node& node : graph.nodes) {
      if (!imported.contains(node.op.domain)) {
        return node.op;
      }
    }
  }
  return std::nullopt;
}

std::optional<ir::OpName> CompleteImports(ir::Function& function) {
  while (std::optional<ir::OpName> op = FindUnimported(function)) {
    const auto* row = std::ranges::find(kImplicitImports, op->domain, &ImplicitImport::domain);
    if (row == kImplicitImports.end()) {
      return op;
    }
    function.opsets.push_back({op->domain, row->version});
  }
  return std::nullopt;
}

}  // namespace gconv::onnx
