#include "archive/history.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <ctime>

#include "base/format.h"
#include "reports/rendering.h"
#include "reports/reports.h"

namespace gconv::reports {
namespace {

std::string TimeText(std::filesystem::file_time_type time) {
  using std::chrono::system_clock;
  const std::time_t seconds = system_clock::to_time_t(
      std::chrono::floor<std::chrono::seconds>(std::chrono::file_clock::to_sys(time)));
  std::tm parts = {};
  gmtime_r(&seconds, &parts);
  std::array<char, 32> text = {};
  return {text.data(), std::strftime(text.data(), text.size(), "%FT%TZ", &parts)};
}

Json NameOrNull(const std::optional<archive::BaseReference>& reference) {
  return reference ? Json(reference->file_name) : Json();
}

Json StepJson(const archive::Step& step) {
  Json metadata = Json::object();
  for (const auto& [key, value] : step.metadata) {
    metadata[key] = value;
  }
  return {{"name", step.path.filename().string()},
          {"time", TimeText(step.time)},
          {"base", NameOrNull(step.base)},
          {"previous", NameOrNull(step.previous)},
          {"raw_bytes", step.raw_bytes},
          {"stored_bytes", step.stored_bytes},
          {"file_bytes", step.file_bytes},
          {"metadata", metadata},
          {"problem", step.problem.empty() ? Json() : Json(step.problem)}};
}

std::string StepsText(std::span<const archive::Step> steps) {
  using Row = std::array<std::string, 6>;
  std::vector<Row> rows = {{"name", "time", "base", "raw", "stored", "metadata"}};
  for (const archive::Step& step : steps) {
    std::vector<std::string> notes;
    for (const auto& [key, value] : step.metadata) {
      notes.push_back(Escape(Format("{}={}", key, Shortened(value, 40))));
    }
    rows.push_back({Escape(step.path.filename().string()), TimeText(step.time),
                    step.base ? Escape(step.base->file_name) : "-", SizeText(step.raw_bytes),
                    SizeText(step.file_bytes),
                    step.problem.empty() ? Join(notes, " ") : step.problem});
  }
  std::array<size_t, std::tuple_size_v<Row>> widths = {};
  for (const Row& row : rows) {
    std::ranges::transform(widths, row, widths.begin(), [](size_t width, const std::string& cell) {
      return std::max(width, cell.size());
    });
  }
  std::string text;
  for (const Row& row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      text += row[column] + std::string(widths[column] + 2 - row[column].size(), ' ');
    }
    text.erase(text.find_last_not_of(' ') + 1).push_back('\n');
  }
  return text;
}

}  // namespace

std::string DescribeHistory(std::span<const archive::Step> steps, ReportFormat format) {
  if (format == ReportFormat::kText) {
    return StepsText(steps);
  }
  Json archives = Json::array();
  std::ranges::transform(steps, std::back_inserter(archives), StepJson);
  return JsonText({{"archives", archives}}, 2);
}

std::string DescribePruning(const archive::Pruning& plan, bool is_dry_run, ReportFormat format) {
  if (format == ReportFormat::kJson) {
    return JsonText({{"kept", plan.kept},
                     {"rewritten", plan.rewritten},
                     {"forks", plan.forks},
                     {"removed", plan.removed}},
                    2);
  }
  std::string text;
  for (const std::string& name : plan.rewritten) {
    text += Format("{} {}\n", is_dry_run ? "would rewrite" : "rewrote", Escape(name));
  }
  for (const std::string& name : plan.removed) {
    text += Format("{} {}\n", is_dry_run ? "would remove" : "removed", Escape(name));
  }
  for (const std::string& name : plan.forks) {
    text += Format("{} is a fork: several archives follow it, and each branch keeps its newest\n",
                   Escape(name));
  }
  return text + Format("{} {} of {} archives\n", is_dry_run ? "would keep" : "kept",
                       plan.kept.size(), plan.kept.size() + plan.removed.size());
}

}  // namespace gconv::reports
