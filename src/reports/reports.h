#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "archive/archive.h"
#include "archive/history.h"
#include "base/array.h"
#include "base/profiler.h"
#include "gconv/module.h"
#include "ir/module.h"

// What gconv tells about modules, tensors and runs. The public function of the same name says what
// each report holds.

namespace gconv::cuda {
struct Survey;
}

namespace gconv::reports {

// The file that a module was read from.
struct Origin {
  std::string_view format;
  size_t file_bytes;
  const archive::Reader* archive;  // Null unless the file is one.
};

// Says why this machine cannot run code that Inductor built, or nothing if it can.
using Obstacle = std::function<std::optional<std::string>(const ir::Kernel&)>;

std::string Inspect(const ir::Module& module, const Origin& origin, const Obstacle& obstacle,
                    ReportFormat format);
std::string Draw(const ir::Module& module);
Report Examine(const std::shared_ptr<const ir::Module>& whole, const std::filesystem::path& path,
               std::string_view target, ReportFormat format);
Report Diff(const ir::Module& a, const ir::Module& b, ReportFormat format);

Report DescribeDevices(const cuda::Survey& survey, ReportFormat format);
std::string DescribeHistory(std::span<const archive::Step> steps, ReportFormat format);

std::string DescribePruning(const archive::Pruning& plan, bool is_dry_run, ReportFormat format);

std::string Describe(const NamedArray& tensor);
std::vector<std::string> Compare(std::span<const NamedArray> actual,
                                 std::span<const NamedArray> expected);

// The events as JSON, in the Chrome trace format.
std::string ChromeTrace(std::span<const ProfileEvent> events);

}  // namespace gconv::reports
