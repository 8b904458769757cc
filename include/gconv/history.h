#pragma once

#include <filesystem>
#include <string>

#include "gconv/module.h"

namespace gconv {

// The archives in a folder, oldest first, with their times, bases, sizes and metadata. It reads
// only their indexes.
std::string DescribeHistory(const std::filesystem::path& folder,
                            ReportFormat format = ReportFormat::kText);

struct PruneOptions {
  int keep = 0;  // How many of each run's newest archives stay. It must be set, to 1 or more.
  bool dry_run = false;
};

// Removes the older archives of each run of differences, and rewrites those that depended on them.
// Returns a report of which they are. If it fails or is killed, each kept archive can be read.
std::string Prune(const std::filesystem::path& folder, const PruneOptions& options,
                  ReportFormat format = ReportFormat::kText);

}  // namespace gconv
