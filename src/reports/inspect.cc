// What a module holds. It is summarised once, as JSON, and the text is a rendering of that.

#include <algorithm>
#include <map>
#include <span>
#include <unordered_map>
#include <vector>

#include "archive/content_id.h"
#include "archive/reader.h"
#include "base/text.h"
#include "ir/methods.h"
#include "ir/text.h"
#include "lower/lower.h"
#include "lower/metadata.h"
#include "reports/rendering.h"
#include "reports/reports.h"
#include "runtime/inputs.h"

namespace gconv::reports {
namespace {

Json SizeJson(const ir::Dim& dim) {
  const auto* symbol = std::get_if<std::string>(&dim);
  return symbol != nullptr ? Json(*symbol) : Json(runtime::FixedSize(dim));
}

Json DescribeValue(const std::string& name, const ir::Type& type) {
  Json row = {{"name", name}, {"type", ToString(type)}, {"dtype", nullptr}, {"shape", nullptr}};
  if (type.kind == ir::TypeKind::kTensor && type.dtype != DType::kUndefined) {
    row["dtype"] = DTypeName(type.dtype);
  }
  if (type.shape) {
    row["shape"] = Json::array();
    for (const ir::Dim& dim : *type.shape) {
      row["shape"].push_back(SizeJson(dim));
    }
  }
  return row;
}

// What only a graph from PyTorch has.
void AddCall(const ir::Module& module, const ir::Function& function, Json& report) {
  std::unordered_map<ir::ValueId, std::string> names;
  const std::vector<std::string> results = ResultNames(function);
  for (size_t i = 0; i < results.size(); ++i) {
    names.emplace(function.body().results[i].value, results[i]);
  }
  for (const ir::ValueId id : function.body().inputs) {
    names[id] = function.values[id].name;
  }
  const auto tensor = [&](ir::TensorId id) {
    return ToString(module.state.tensors[id].dtype, module.state.tensors[id].sizes);
  };
  const auto value = [&](ir::ValueId id) { return Escape(names[id]); };
  report["signature"] = ToString(*function.signature, {value, tensor});
  for (const ir::SizeSymbol& symbol : function.symbols) {
    report["symbols"][symbol.name] = {{"min", symbol.min}, {"max", symbol.max}};
  }
  report["guards"] = function.guards;
}

void AddInputsAndOutputs(const ir::Function& function, Json& report) {
  for (const ir::Opset& opset : function.opsets) {
    report["opsets"][opset.domain] = opset.version;
  }
  for (const ir::ValueId id : function.body().inputs) {
    Json input = DescribeValue(function.values[id].name, function.values[id].type);
    input["has_default"] = FindWeight(function.body(), id) != nullptr;
    report["inputs"].push_back(std::move(input));
  }
  const std::vector<std::string> names = ResultNames(function);
  for (size_t i = 0; i < names.size(); ++i) {
    const ir::Result& result = function.body().results[i];
    const bool declared = result.type.kind != ir::TypeKind::kUnknown;
    report["outputs"].push_back(
        DescribeValue(names[i], declared ? result.type : function.values[result.value].type));
  }
}

Json DescribeMethods(const ir::Module& module) {
  Json methods = Json::object();
  for (const ir::Function& function : module.functions) {
    if (function.signature) {
      Json variant = {{"signature", nullptr},
                      {"inputs", Json::array()},
                      {"outputs", Json::array()},
                      {"symbols", Json::object()}};
      AddInputsAndOutputs(function, variant);
      AddCall(module, function, variant);
      variant["mode"] = ir::ToString(function.mode);
      methods[function.name.name].push_back(std::move(variant));
    }
  }
  return methods;
}

// The most used first.
Json CountOperators(const ir::Module& module) {
  std::map<ir::OpName, int64_t> counts;
  for (const size_t position : ir::InSavedMode(module)) {
    for (const ir::Graph& graph : module.functions[position].graphs) {
      for (const ir::Node& node : graph.nodes) {
        ++counts[node.op];
      }
    }
  }
  std::vector<std::pair<ir::OpName, int64_t>> sorted(counts.begin(), counts.end());
  std::ranges::sort(sorted, {}, [](const auto& row) { return std::pair(-row.second, row.first); });
  Json operators = Json::object();
  for (const auto& [op, count] : sorted) {
    operators[ToString(op)] = count;
  }
  return operators;
}

// Each storage counts once, under the dtype of the first tensor that uses it.
Json CountWeights(const ir::State& state) {
  Json by_dtype = Json::object();
  std::vector<bool> counted(state.storages.size());
  uint64_t total = 0;
  for (const ir::Tensor& tensor : state.tensors) {
    if (tensor.storage && !counted[Index(*tensor.storage)]) {
      counted[Index(*tensor.storage)] = true;
      const std::string dtype(DTypeName(tensor.dtype));
      const size_t size = state.storages[*tensor.storage].size();
      by_dtype[dtype] = by_dtype.value(dtype, uint64_t{0}) + size;
      total += size;
    }
  }
  return {{"count", state.entries.size()}, {"bytes", total}, {"bytes_by_dtype", by_dtype}};
}

// The paths of what the submodules hold besides parameters and buffers. A name that starts with
// "_gconv_" is a note of gconv's own.
Json ListAttributes(const ir::State& state) {
  Json paths = Json::array();
  for (const ir::Submodule& submodule : state.submodules) {
    const std::string prefix = submodule.path.empty() ? "" : submodule.path + ".";
    const auto* attributes = submodule.attributes.As<ir::Collection>();
    for (const ir::Datum& key :
         attributes != nullptr ? std::span(attributes->keys) : std::span<const ir::Datum>()) {
      if (const auto* name = key.As<std::string>();
          name != nullptr && !name->starts_with("_gconv_")) {
        paths.push_back(prefix + *name);
      }
    }
    if (submodule.extra_state) {
      paths.push_back(prefix + "_extra_state");
    }
  }
  for (const ir::Entry& entry : state.entries) {
    if (entry.kind == ir::EntryKind::kAttribute) {
      paths.push_back(entry.name);
    }
  }
  return paths;
}

// What only an archive has. Its sizes are of all that it stores, examples, kernels and files too.
void AddLayout(const archive::Reader& reader, Json& report) {
  const archive::Layout& layout = reader.layout();
  uint64_t raw = 0;
  uint64_t stored = 0;
  for (const archive::Placement& placement : layout.placements) {
    raw += placement.size;
    stored += placement.stored_size();
  }
  report["format_version"] = archive::kFormatVersion;
  report["file_bytes"] = reader.source()->size();
  report["features"] = layout.features;
  report["stored_bytes"] = stored;
  report["ratio"] = raw == 0 ? 1 : static_cast<double>(stored) / static_cast<double>(raw);
  if (layout.base) {
    report["base"] = {{"file_name", layout.base->file_name},
                      {"content_id", layout.base->content_id}};
  }
}

Json CountKernels(const ir::Module& module) {
  Json counts = Json::object();
  for (const ir::Kernel& kernel : module.kernels) {
    counts[kernel.architecture] = counts.value(kernel.architecture, 0) + 1;
  }
  return counts;
}

Json DescribePrecompiled(const ir::Module& module, const Obstacle& obstacle) {
  Json pieces = Json::array();
  std::map<std::string, std::string> methods;  // By a function's hash.
  for (size_t i = 0; !module.kernels.empty() && i < module.functions.size(); ++i) {
    methods[archive::FunctionHash(module, i)] = module.functions[i].name.name;
  }
  for (const ir::Kernel& kernel : module.kernels) {
    if (!kernel.from_inductor()) {
      continue;
    }
    const auto method = methods.find(kernel.key);
    const bool is_stale = method == methods.end();
    const std::optional<std::string> reason =
        is_stale ? "it was built for another graph" : obstacle(kernel);
    pieces.push_back({{"method", is_stale ? Json() : Json(method->second)},
                      {"graph", kernel.key},
                      {"architecture", kernel.architecture},
                      {"features", kernel.features},
                      {"torch", kernel.torch},
                      {"bytes", module.state.storages[kernel.code].size()},
                      {"suits", !reason},
                      {"reason", reason ? Json(*reason) : Json()}});
  }
  return pieces;
}

Json FileSizes(const ir::Module& module) {
  Json sizes = Json::object();
  for (const auto& [name, contents] : module.files) {
    sizes[name] = module.state.storages[contents].size();
  }
  return sizes;
}

Json AsObject(const ir::Properties& properties) {
  Json object = Json::object();
  for (const auto& [key, value] : properties) {
    object[key] = value;
  }
  return object;
}

}  // namespace

std::string Inspect(const ir::Module& module, const Origin& origin, const Obstacle& obstacle,
                    ReportFormat format) {
  Json report = {{"format", origin.format},
                 {"format_version", nullptr},
                 {"file_bytes", origin.file_bytes},
                 {"stored_bytes", nullptr},
                 {"ratio", nullptr},
                 {"features", Json::array()},
                 {"base", nullptr},
                 {"producers", AsObject(module.producers)},
                 {"opsets", Json::object()},
                 {"compile", Json::parse(lower::CompileSettingsJson(module))},
                 {"signature", nullptr},
                 {"inputs", Json::array()},
                 {"outputs", Json::array()},
                 {"symbols", Json::object()},
                 {"guards", Json::array()},
                 {"methods", DescribeMethods(module)},
                 {"weights", CountWeights(module.state)},
                 {"attributes", ListAttributes(module.state)},
                 {"operators", CountOperators(module)},
                 {"examples", module.examples.size()},
                 {"kernels", CountKernels(module)},
                 {"precompiled", DescribePrecompiled(module, obstacle)},
                 {"files", FileSizes(module)},
                 {"metadata", AsObject(module.notes.metadata)}};
  if (origin.archive != nullptr) {
    AddLayout(*origin.archive, report);
  }
  if (module.main() != nullptr) {
    AddInputsAndOutputs(*module.main(), report);
  }
  if (lower::NeedsLowering(module)) {
    AddCall(module, *module.main(), report);
  }
  return format == ReportFormat::kJson ? JsonText(report, 2) : InspectionText(report);
}

}  // namespace gconv::reports
