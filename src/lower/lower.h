#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <vector>

#include "ir/module.h"
#include "ir/refusal.h"

// PyTorch's operators as ONNX's. docs/reference/lowering.md says what is kept and what is refused.

namespace gconv::lower {

inline constexpr int64_t kOldestOpset = 18;
inline constexpr int64_t kDefaultOpset = 21;
inline constexpr int64_t kNewestOpset = 25;

// Whether the main method came from PyTorch, which is so if it has a signature.
bool NeedsLowering(const ir::Module& module);

struct Target {
  int64_t opset = kDefaultOpset;
  bool has_f16 = true;  // Otherwise f16 is computed in f32, between casts, as bf16 always is.
  bool asserts_guards = true;  // Otherwise whoever runs the graph must check the inputs' sizes.
  // Weights that other methods write. They count as written, so that they do not become constants.
  std::set<ir::TensorId> shared_state;
};

struct Lowered {
  // Verified. Its main method is plain ONNX with no signature, and it shares the source's storages.
  ir::Module module;
  // The last results are the new values of the inputs and weights that a call writes: this gives
  // the position of the input that each replaces. A written weight has become an input with a
  // default.
  std::vector<size_t> written;
};

// One kUnsupported error lists every operator that has no rule. A graph that contradicts itself
// throws kBadFile.
Lowered Lower(const ir::Module& module, const Target& target = {});

// Takes a module whose functions are the variants of one method. Those among which sizes decide are
// joined by If. Those for other arguments, or for the other grad mode, are left out.
Lowered LowerVariants(const ir::Module& module, const Target& target);

// Whether some of those variants take other constant arguments, dtypes or ranks than the first.
bool DifferInArguments(const ir::Module& module);

// The weights that any method writes, except for a method that cannot be lowered.
std::set<ir::TensorId> WrittenWeights(const ir::Module& module);

// Reports each node that Lower would refuse, and goes on as far as recorded types allow. Returns
// the ONNX module if there was none. Throws kUnsupported for a problem that no single node causes.
std::optional<ir::Module> FindUnsupported(const ir::Module& module,
                                          const ir::RefusalHandler& refuse);

}  // namespace gconv::lower
