// What a target supports of a module. It is gathered as JSON, and the text is a rendering of that.

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "converters/onnx/onnx.h"
#include "converters/readable/readable.h"
#include "ir/methods.h"
#include "ir/text.h"
#include "lower/lower.h"
#include "reports/rendering.h"
#include "reports/reports.h"
#include "runtime/host/steps.h"
#include "runtime/inputs.h"
#include "runtime/named_value.h"
#include "runtime/samples.h"
#include "trace/support.h"
#include "trace/tracer.h"

namespace gconv::reports {
namespace {

using SharedModule = std::shared_ptr<const ir::Module>;

constexpr size_t kLocationsShown = 3;

class NodesByOperator {
 public:
  void Add(const ir::Function& function, const ir::Node& node, const std::string& reason) {
    Row& row = rows_[ToString(node.op)];
    const std::string provenance = Provenance(node);
    row.locations.push_back(provenance.empty() ? ir::Describe(function, node) : provenance);
    if (std::ranges::count(row.reasons, reason) == 0) {
      row.reasons.push_back(reason);
    }
    ++count_;
  }

  size_t count() const { return count_; }

  Json ToJson() const {
    Json rows = Json::array();
    for (const auto& [name, row] : rows_) {
      rows.push_back({{"operator", name},
                      {"count", row.locations.size()},
                      {"reasons", row.reasons},
                      {"locations", row.locations}});
    }
    return rows;
  }

 private:
  struct Row {
    std::vector<std::string> reasons;
    std::vector<std::string> locations;
  };

  std::map<std::string, Row> rows_;
  size_t count_ = 0;
};

struct Findings {
  ir::RefusalHandler Refuse() {
    return [this](const auto&... refusal) { unsupported.Add(refusal...); };
  }

  NodesByOperator unsupported;
  NodesByOperator on_host;
  std::vector<std::string> obstacles;  // Reasons that concern the whole model, not one node.
};

void ForEachNode(const ir::Module& module,
                 const std::function<void(const ir::Function&, const ir::Node&)>& visit) {
  for (const ir::Function& function : module.functions) {
    for (const ir::Graph& graph : function.graphs) {
      for (const ir::Node& node : graph.nodes) {
        visit(function, node);
      }
    }
  }
}

// Null if too little of it could be lowered to go on with.
SharedModule AsOnnx(const SharedModule& module, Findings& findings) {
  if (!lower::NeedsLowering(*module)) {
    return module;
  }
  std::optional<ir::Module> lowered = lower::FindUnsupported(*module, findings.Refuse());
  return lowered ? std::make_shared<const ir::Module>(*std::move(lowered)) : nullptr;
}

trace::Scope ScopeOf(const SharedModule& module) {
  return {module, {runtime::HostOperators(), {onnx::HasDefinition, onnx::Definition}}};
}

void ExamineRunning(const trace::Scope& scope, Findings& findings) {
  trace::FindUnsupported(scope, runtime::SampleTypes(scope.function()), findings.Refuse());
  runtime::RequireDistinctNames(scope.function());
}

void ForOnnx(const SharedModule& module, Findings& findings) {
  AsOnnx(module, findings);
}

void ForCpu(const SharedModule& module, Findings& findings) {
  if (const SharedModule lowered = AsOnnx(module, findings)) {
    ExamineRunning(ScopeOf(lowered), findings);
  }
}

void ForCuda(const SharedModule& module, Findings& findings) {
  if (const SharedModule lowered = AsOnnx(module, findings)) {
    const trace::Scope scope = ScopeOf(lowered);
    ForEachNode(*lowered, [&](const ir::Function& function, const ir::Node& node) {
      if (trace::IsHostDriven(scope, node.op)) {
        findings.on_host.Add(function, node, "the host drives it, between segments");
      }
    });
    ExamineRunning(scope, findings);
  }
}

void ForPython(const SharedModule& module, Findings& findings) {
  ForEachNode(*module, [&](const ir::Function& function, const ir::Node& node) {
    if (const std::optional<std::string> reason =
            readable::WhyNotRunnable(*module, function, node)) {
      findings.unsupported.Add(function, node, *reason);
    }
  });
}

struct Target {
  std::string_view name;
  void (*examine)(const SharedModule& module, Findings& findings);
};

constexpr auto kTargets = std::to_array<Target>(
    {{"cpu", ForCpu}, {"cuda", ForCuda}, {"onnx", ForOnnx}, {"python", ForPython}});

std::string RenderRows(std::string_view heading, const Json& rows) {
  std::string text = rows.empty() ? "" : Format("\n{}:\n", heading);
  for (const Json& row : rows) {
    const auto locations = row["locations"].get<std::vector<std::string>>();
    text += Format("  {}, {} {}: {}\n", row["operator"].get<std::string>(), locations.size(),
                   locations.size() == 1 ? "node" : "nodes",
                   Join(row["reasons"].get<std::vector<std::string>>(), "; "));
    for (size_t i = 0; i < std::min(locations.size(), kLocationsShown); ++i) {
      text += Format("      at {}\n", locations[i]);
    }
    if (locations.size() > kLocationsShown) {
      text += Format("      and {} more\n", locations.size() - kLocationsShown);
    }
  }
  return text;
}

std::string Render(const Json& report) {
  // Rounded down, so that only all is 100%.
  const int permille = static_cast<int>(1000 * report["share"].get<double>());
  std::string text =
      Format("{} of {} nodes ({}%) are supported for {}.\n", report["supported_nodes"].dump(),
             report["nodes"].dump(), permille / 10.0, report["target"].get<std::string>());
  for (const Json& obstacle : report["obstacles"]) {
    text += Format("But {}.\n", obstacle.get<std::string>());
  }
  return text + RenderRows("Not supported", report["unsupported"]) +
         RenderRows("On the host", report["on_host"]);
}

}  // namespace

Report Examine(const SharedModule& whole, const std::filesystem::path& path,
               std::string_view target, ReportFormat format) {
  const auto row = std::ranges::find(kTargets, target, &Target::name);
  if (row == kTargets.end()) {
    Fail(ErrorCode::kInvalidInput, "the target must be cpu, cuda, onnx or python, not {}",
         Quote(target));
  }
  SharedModule module = whole;
  if (ir::HasMethods(*whole) && row->examine != ForPython) {
    const auto used = row->examine == ForOnnx ? ir::InEvalMode(*whole) : ir::InSavedMode(*whole);
    module = std::make_shared<ir::Module>(ir::WithFunctions(*whole, used));
  }
  Findings findings;
  try {
    if (row->examine != ForPython) {
      runtime::MainMethod(*module, path);
    }
    const bool has_methods = ir::HasMethods(*module);
    for (size_t i = 0; i < (has_methods ? module->functions.size() : 1); ++i) {
      row->examine(
          has_methods ? std::make_shared<ir::Module>(ir::AsForward(*module, {&i, 1})) : module,
          findings);
    }
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kUnsupported) {
      throw;
    }
    findings.obstacles.emplace_back(error.what());
  }
  size_t nodes = 0;
  ForEachNode(*module, [&](const ir::Function&, const ir::Node&) { ++nodes; });
  // One PyTorch node may have become several that are refused.
  const size_t supported = nodes - std::min(nodes, findings.unsupported.count());
  const bool passed = findings.unsupported.count() == 0 && findings.obstacles.empty();
  const Json report = {
      {"target", target},
      {"supported", passed},
      {"nodes", nodes},
      {"supported_nodes", supported},
      {"share", nodes == 0 ? 1.0 : static_cast<double>(supported) / static_cast<double>(nodes)},
      {"unsupported", findings.unsupported.ToJson()},
      {"obstacles", findings.obstacles},
      {"on_host", findings.on_host.ToJson()}};
  return {passed, format == ReportFormat::kJson ? JsonText(report, 2) : Render(report)};
}

}  // namespace gconv::reports
