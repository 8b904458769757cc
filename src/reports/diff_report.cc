// The differences between two modules, as text or JSON.

#include <optional>
#include <utility>

#include "base/format.h"
#include "base/text.h"
#include "reports/diff/diff.h"
#include "reports/rendering.h"
#include "reports/reports.h"

namespace gconv::reports {
namespace {

constexpr size_t kDifferencesShown = 50;
constexpr size_t kLongestDiffLine = 400;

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
  const std::optional<ir::Module> exported_a = diff::ExportedLike(a, b);
  const std::optional<ir::Module> exported_b = diff::ExportedLike(b, a);
  const std::vector<diff::Difference> differences =
      diff::Diff(exported_a ? *exported_a : a, exported_b ? *exported_b : b);
  return {differences.empty(), (format == ReportFormat::kJson ? AsJson : AsLines)(differences)};
}

}  // namespace gconv::reports
