// A PyTorch module is compared with an ONNX one as it would be exported.

#include <optional>

#include "base/error.h"
#include "lower/lower.h"
#include "reports/diff/diff.h"

namespace gconv::reports::diff {
namespace {

// ONNX keeps only a weight's name and elements. Its reader takes floats for parameters.
ir::Module WithPlainWeights(ir::Module module) {
  ir::State& state = module.state;
  for (ir::Entry& entry : state.entries) {
    const Array array = ToArray(state, entry.tensor);
    entry = {entry.name, AddTensor(state, array),
             IsFloat(array.dtype) ? ir::EntryKind::kParameter : ir::EntryKind::kBuffer};
  }
  state.submodules.clear();
  return module;
}

}  // namespace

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

}  // namespace gconv::reports::diff
