#include "gconv/history.h"

#include "archive/history.h"
#include "base/error.h"
#include "reports/reports.h"

namespace gconv {

std::string DescribeHistory(const std::filesystem::path& folder, ReportFormat format) {
  return reports::DescribeHistory(archive::ListSteps(folder), format);
}

std::string Prune(const std::filesystem::path& folder, const PruneOptions& options,
                  ReportFormat format) {
  if (options.keep < 1) {
    Fail(ErrorCode::kInvalidInput, "keep is {}, and must be at least 1", options.keep);
  }
  const archive::Pruning plan = archive::PlanPruning(folder, options.keep);
  if (!options.dry_run) {
    archive::Prune(folder, plan);
  }
  return reports::DescribePruning(plan, options.dry_run, format);
}

}  // namespace gconv
