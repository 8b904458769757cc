#include <algorithm>
#include <utility>

#include "backends/cuda/cuda_backend.h"
#include "base/format.h"
#include "reports/rendering.h"
#include "reports/reports.h"

namespace gconv::reports {
namespace {

using cuda::Survey;

bool IsUsable(const Survey& survey) {
  return std::ranges::any_of(survey.gpus, &std::string::empty, &Survey::Gpu::problem) &&
         std::ranges::all_of(survey.components, [](const Survey::Component& component) {
           return component.is_optional || component.problem.empty();
         });
}

Json TextOrNull(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

std::string SurveyJson(const Survey& survey) {
  Json report = {
      {"usable", IsUsable(survey)}, {"gpus", Json::array()}, {"components", Json::array()}};
  for (const Survey::Gpu& gpu : survey.gpus) {
    report["gpus"].push_back({{"name", gpu.name},
                              {"architecture", gpu.architecture},
                              {"bytes", gpu.bytes},
                              {"problem", TextOrNull(gpu.problem)}});
  }
  for (const Survey::Component& component : survey.components) {
    report["components"].push_back({{"name", component.name},
                                    {"optional", component.is_optional},
                                    {"version", TextOrNull(component.version)},
                                    {"path", TextOrNull(component.path)},
                                    {"problem", TextOrNull(component.problem)}});
  }
  return JsonText(report, 2);
}

std::string SurveyText(const Survey& survey) {
  std::string text;
  const auto add = [&](std::string label, std::initializer_list<std::string> lines) {
    for (const std::string& line : lines) {
      if (!line.empty()) {
        text += Format("{:<10} {}\n", std::exchange(label, ""), line);
      }
    }
  };
  for (size_t number = 0; const auto& [name, architecture, bytes, problem] : survey.gpus) {
    const double gibibytes = static_cast<double>(bytes) / (1 << 30);
    add(Format("cuda:{}", number++),
        {Format("{}, {}, {:.1f} GiB", name, architecture, gibibytes), problem});
  }
  for (const auto& [name, version, path, problem, is_optional] : survey.components) {
    add(name, {version.empty() ? "" : Format("{}, in {}", version, path), problem,
               is_optional && !problem.empty() ? "Without it, models run more slowly." : ""});
  }
  return text + (IsUsable(survey) ? "Models can run on the CPU and on a GPU.\n"
                                  : "Models can run only on the CPU.\n");
}

}  // namespace

Report DescribeDevices(const Survey& survey, ReportFormat format) {
  return {IsUsable(survey),
          format == ReportFormat::kJson ? SurveyJson(survey) : SurveyText(survey)};
}

}  // namespace gconv::reports
