// The public functions that give reports.

#include "reports/reports.h"

#include "api/internals.h"
#include "files/output_file.h"

namespace gconv {

std::string Module::Inspect(ReportFormat format) const {
  return reports::Inspect(impl_->module,
                          {impl_->format->name, impl_->file.size(), impl_->archive.get()}, format);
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
