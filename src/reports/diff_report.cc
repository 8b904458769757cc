// The differences between two modules, as text or JSON.

#include <optional>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "lower/lower.h"
#include "reports/diff/diff.h"
#include "reports/rendering.h"
#include "reports/reports.h"

namespace gconv::reports {
namespace {

constexpr size_t kDifferencesShown = 50;
constexpr size_t kLongestDiffLine = 400;

// ONNX keeps only a weight's name and elements.
ir::Module WithPlainWeights(ir::Module module) {
  ir::State& state = module.state;
  for (ir::Entry& entry : state.entries) {
    entry = {entry.name, AddTensor(state, ToArray(state, entry.tensor))};
  }
  state.submodules.clear();
  return module;
}

// A PyTorch module as it would be exported, if `other` is ONNX and it can be.
std::optional<ir::Module> ExportedLike(const ir::Module& module, const ir::Module& other) {
  if (!lower::NeedsLowering(module) || other.main() == nullptr || lower::NeedsLowering(other)) {
    return std::nullopt;
  }
  try {
    const std::optional<int64_t> opset = OpsetVersion(*other.main(), ir::kOnnxDomain);
    return WithPlainWeights(lower::Lower(module, {opset.value_or(lower::kDefaultOpset)}).module);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kUnsupported) {
      throw;
    }
    return std::nullopt;
  }
}

std::string AsLines(const std::vector<diff::Difference>& differences) {
  if (differences.empty()) {
    return "No differences.\n";
  }
  std::string text;
  for (const diff::Difference& difference :
       std::span(differences).first(std::min(differences.size(), kDifferencesShown))) {
    text += Format("{}: {}\n", difference.part, Shortened(difference.where, kLongestDiffLine));
    text += difference.a ? Format("  - {}\n", Shortened(*difference.a, kLongestDiffLine)) : "";
    text += difference.b ? Format("  + {}\n", Shortened(*difference.b, kLongestDiffLine)) : "";
  }
  if (differences.size() > kDifferencesShown) {
    text +=
        Format("There are {} more, which --json lists.\n", differences.size() - kDifferencesShown);
  }
  return text;
}

std::string AsJson(const std::vector<diff::Difference>& differences) {
  Json rows = Json::array();
  for (const auto& [part, where, a, b] : differences) {
    rows.push_back({{"part", part}, {"where", where}, {"a", a}, {"b", b}});
  }
  return JsonText({{"same", differences.empty()}, {"differences", std::move(rows)}}, 2);
}

}  // namespace

Report Diff(const ir::Module& a, const ir::Module& b, ReportFormat format) {
  const std::optional<ir::Module> exported_a = ExportedLike(a, b);
  const std::optional<ir::Module> exported_b = ExportedLike(b, a);
  const std::vector<diff::Difference> differences =
      diff::Diff(exported_a ? *exported_a : a, exported_b ? *exported_b : b);
  return {differences.empty(), (format == ReportFormat::kJson ? AsJson : AsLines)(differences)};
}

}  // namespace gconv::reports
