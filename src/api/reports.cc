// The public functions that give reports.

#include "reports/reports.h"

#include <algorithm>

#include "api/internals.h"
#include "backends/cuda/cuda_backend.h"
#include "base/processor.h"
#include "files/output_file.h"

namespace gconv {
namespace {

std::optional<std::string> ObstacleTo(const ir::Kernel& kernel) {
  if (const auto missing = MissingFeatures(kernel.features); !missing.empty()) {
    return Format("this processor lacks {}", Join(missing, ", "));
  }
  try {
    if (kernel.architecture.starts_with("sm_") &&
        std::ranges::count(cuda::Architectures(), kernel.architecture) == 0) {
      return Format("this machine has no {} GPU", kernel.architecture);
    }
  } catch (const Error& error) {
    return error.what();
  }
  return std::nullopt;
}

}  // namespace

std::string Module::Inspect(ReportFormat format) const {
  return reports::Inspect(impl_->module,
                          {impl_->format->name, impl_->file.size(), impl_->archive.get()},
                          ObstacleTo, format);
}

std::string Module::Draw() const {
  impl_->main();  // Throws if there is no graph.
  return reports::Draw(impl_->module);
}

Report Module::Examine(std::string_view target, ReportFormat format) const {
  return Guarded(
      [&] { return reports::Examine({impl_, &impl_->module}, impl_->path, target, format); });
}

Report Module::Diff(const Module& other, ReportFormat format) const {
  return Guarded([&] { return reports::Diff(impl_->module, other.impl_->module, format); });
}

Report DescribeDevices(ReportFormat format) {
  return reports::DescribeDevices(cuda::SurveyMachine(), format);
}

std::string Describe(const NamedTensor& tensor) {
  return reports::Describe({tensor.name, Internals::Of(tensor.tensor)});
}

std::vector<std::string> Compare(const NamedTensors& actual, const NamedTensors& expected) {
  return Guarded(
      [&] { return reports::Compare(Internals::ArraysOf(actual), Internals::ArraysOf(expected)); });
}

void StartTrace() {
  StartProfiling();
}

void SaveTrace(const std::filesystem::path& path) {
  const std::string json = reports::ChromeTrace(StopProfiling());
  OutputFile file(path);
  file.Append(AsBytes(json));
  file.Commit();
}

}  // namespace gconv
