#include "diff/diff.h"

#include <optional>
#include <utility>

#include "api/internals.h"
#include "api/json.h"
#include "api/shortened.h"
#include "lower/lower.h"

namespace gconv {
namespace {

constexpr size_t kDifferencesShown = 50;
constexpr size_t kLongestLine = 400;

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
    text += Format("{}: {}\n", difference.part, Shortened(difference.where, kLongestLine));
    text += difference.a ? Format("  - {}\n", Shortened(*difference.a, kLongestLine)) : "";
    text += difference.b ? Format("  + {}\n", Shortened(*difference.b, kLongestLine)) : "";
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

Report Module::Diff(const Module& other, ReportFormat format) const {
  return Guarded([&]() -> Report {
    const ir::Module& a = impl_->module;
    const ir::Module& b = other.impl_->module;
    const std::optional<ir::Module> exported_a = ExportedLike(a, b);
    const std::optional<ir::Module> exported_b = ExportedLike(b, a);
    const std::vector<diff::Difference> differences =
        diff::Diff(exported_a ? *exported_a : a, exported_b ? *exported_b : b);
    return {differences.empty(), (format == ReportFormat::kJson ? AsJson : AsLines)(differences)};
  });
}

}  // namespace gconv
