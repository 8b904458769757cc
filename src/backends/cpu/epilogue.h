#pragma once

#include <optional>

#include "backends/cpu/elementwise.h"
#include "backends/cpu/microkernel.h"

namespace gconv::cpu {

// The epilogue of a matmul or convolution, in two parts: the PostOps that the microkernel applies
// in registers, and the rest.
class Epilogue {
 public:
  explicit Epilogue(const schedule::Step& step);

  PostOps<float> PostOpsAt(Addresses inputs) const;

  bool has_rest() const { return rest_.has_value(); }

  // Applies the rest in place, to a block of the output that has been through the PostOps.
  void RunRest(Addresses inputs, std::byte* output, Block block) const;

  // The same, for sums that may lie elsewhere. `sums` is the start of the block's first row.
  void RunRest(Addresses inputs, const float* sums, std::byte* output, Block block) const;

 private:
  // These three are indices of the step's inputs.
  std::optional<size_t> scale_;
  std::optional<size_t> bias_;
  std::optional<size_t> addend_;
  int64_t addend_step_ = 0;
  std::optional<float> low_;
  std::optional<float> high_;
  std::optional<FusedElementwise> rest_;
  // The bytes from one row to the next, for each input of the rest and for its output.
  Shape row_bytes_;
  int64_t output_row_bytes_ = 0;
};

}  // namespace gconv::cpu
