// A module is summarised once, as JSON, and the text is a rendering of that.

#include <algorithm>
#include <map>
#include <unordered_map>
#include <vector>

#include "api/internals.h"
#include "api/json.h"
#include "archive/reader.h"
#include "base/overloaded.h"
#include "ir/text.h"
#include "lower/lower.h"
#include "lower/metadata.h"

namespace gconv {
namespace {

Json Port(const std::string& name, const ir::Type& type) {
  Json port = {{"name", name}, {"type", ToString(type)}, {"dtype", nullptr}, {"shape", nullptr}};
  if (type.kind == ir::TypeKind::kTensor) {
    port["dtype"] = DTypeName(type.dtype);
  }
  if (type.shape) {
    port["shape"] = Json::array();
    for (const ir::Dim& dim : *type.shape) {
      port["shape"].push_back(std::visit(Overloaded{[](std::monostate) { return Json(); },
                                                    [](const auto& size) { return Json(size); }},
                                         dim));
    }
  }
  return port;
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

void AddPorts(const ir::Function& function, Json& report) {
  for (const ir::Opset& opset : function.opsets) {
    report["opsets"][opset.domain] = opset.version;
  }
  for (const ir::ValueId id : function.body().inputs) {
    Json input = Port(function.values[id].name, function.values[id].type);
    input["has_default"] = FindWeight(function.body(), id) != nullptr;
    report["inputs"].push_back(std::move(input));
  }
  const std::vector<std::string> names = ResultNames(function);
  for (size_t i = 0; i < names.size(); ++i) {
    const ir::Result& result = function.body().results[i];
    const bool declared = result.type.kind != ir::TypeKind::kUnknown;
    report["outputs"].push_back(
        Port(names[i], declared ? result.type : function.values[result.value].type));
  }
}

// The most used first.
Json CountOperators(const ir::Module& module) {
  std::map<ir::OpName, int64_t> counts;
  for (const ir::Function& function : module.functions) {
    for (const ir::Graph& graph : function.graphs) {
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

// What only an archive has. Its sizes are of all that it stores, examples and kernels too.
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

Json AsObject(const ir::Properties& properties) {
  Json object = Json::object();
  for (const auto& [key, value] : properties) {
    object[key] = value;
  }
  return object;
}

std::string SizeText(const Json& bytes) {
  auto size = bytes.get<double>();
  const char* unit = "bytes";
  for (const char* larger : {"kB", "MB", "GB", "TB"}) {
    if (size >= 999.5) {
      size /= 1000;
      unit = larger;
    }
  }
  return Format("{:.3g} {}", size, unit);
}

// As the arguments of torch.compile, less those at their defaults, and then the wrappers.
std::string SettingsText(const Json& settings) {
  const auto path = settings["module"].get<std::string>();
  std::string text = (path.empty() ? "(root)" : Escape(path)) + ":";
  for (const char* key : {"disabled", "backend", "mode", "options", "fullgraph", "dynamic"}) {
    const Json& value = settings[key];
    const std::string shown = value.dump(-1, ' ', true);
    const bool by_default = shown == "false" && key != std::string_view("dynamic");
    if (!value.empty() && shown != R"("")" && !by_default) {
      text += Format(" {}={}", key, shown);
    }
  }
  for (const Json& wrapper : settings["chain"]) {
    const Json& state = wrapper["state"];
    text += Format("\n{:<13}-> {}{}", "", Escape(wrapper["name"].get<std::string>()),
                   state.empty() ? "" : " " + state.dump(-1, ' ', true));
  }
  return text;
}

std::string Render(const Json& report) {
  std::string text;
  // A heading, with one row beside it and the rest beneath.
  const auto section = [&](std::string_view heading, const Json& items, const auto& row) {
    for (const auto& item : items.items()) {
      text += Format("{:<11}{}\n", std::exchange(heading, ""), row(item.key(), item.value()));
    }
  };
  const auto string = [](const Json& value) { return value.get<std::string>(); };
  const auto port = [&](const std::string&, const Json& value) {
    return Format("{}: {}{}", Escape(string(value["name"])), string(value["type"]),
                  value.value("has_default", false) ? " (has a default)" : "");
  };
  const Json& version = report["format_version"];
  text += Format("format     {}{}, {}\n", string(report["format"]),
                 version.is_null() ? "" : " " + version.dump(), SizeText(report["file_bytes"]));
  if (const Json& base = report["base"]; !base.is_null()) {
    text += Format("base       {}, with content id {}\n", Escape(string(base["file_name"])),
                   string(base["content_id"]));
  }
  section("producer", report["producers"], [&](const std::string& name, const Json& value) {
    return Escape(name + " " + string(value));
  });
  section("opsets", report["opsets"], [](const std::string& domain, const Json& value) {
    return Format("{} {}", Escape(domain), value.dump());
  });
  section("compile", report["compile"],
          [](const std::string&, const Json& settings) { return SettingsText(settings); });
  section("call", report["signature"],
          [&](const std::string&, const Json& value) { return string(value); });
  section("inputs", report["inputs"], port);
  section("outputs", report["outputs"], port);
  section("dynamic", report["symbols"], [](const std::string& name, const Json& range) {
    const auto end = [](const Json& value) {
      return value.is_null() ? std::nullopt : std::optional(value.get<int64_t>());
    };
    return ToString(ir::SizeSymbol{name, end(range["min"]), end(range["max"])});
  });
  section("guards", report["guards"],
          [&](const std::string&, const Json& value) { return Escape(string(value)); });
  section("weights", report["weights"]["bytes_by_dtype"],
          [](const std::string& dtype, const Json& bytes) {
            return Format("{} of {}", SizeText(bytes), dtype);
          });
  if (const Json& ratio = report["ratio"]; !ratio.is_null()) {
    text += Format("ratio      {:.1f}%: stored in {}\n", 100 * ratio.get<double>(),
                   SizeText(report["stored_bytes"]));
  }
  section("operators", report["operators"], [](const std::string& name, const Json& count) {
    return Format("{:<6}{}", count.dump(), name);
  });
  if (report["examples"] != 0) {
    text += Format("examples   {}\n", report["examples"].dump());
  }
  section("kernels", report["kernels"], [](const std::string& architecture, const Json& count) {
    return Format("{} for {}", count.dump(), Escape(architecture));
  });
  section("metadata", report["metadata"], [&](const std::string& key, const Json& value) {
    return Format("{} = {}", Escape(key), Quote(string(value)));
  });
  return text;
}

}  // namespace

std::string Module::Inspect(ReportFormat format) const {
  const ir::Module& module = impl_->module;
  Json report = {{"format", impl_->format->name},
                 {"format_version", nullptr},
                 {"file_bytes", impl_->file.size()},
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
                 {"weights", CountWeights(module.state)},
                 {"operators", CountOperators(module)},
                 {"examples", module.examples.size()},
                 {"kernels", CountKernels(module)},
                 {"metadata", AsObject(module.notes.metadata)}};
  if (impl_->archive != nullptr) {
    AddLayout(*impl_->archive, report);
  }
  if (module.main() != nullptr) {
    AddPorts(*module.main(), report);
  }
  if (lower::NeedsLowering(module)) {
    AddCall(module, *module.main(), report);
  }
  return format == ReportFormat::kJson ? JsonText(report, 2) : Render(report);
}

}  // namespace gconv
