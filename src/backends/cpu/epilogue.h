#pragma once

#include <optional>

#include "backends/cpu/elementwise.h"
#include "backends/cpu/tile.h"

namespace gconv::cpu {

// A product's epilogue, in two parts: as much as a tile can do in its registers, and the rest.
class Epilogue {
 public:
  explicit Epilogue(const schedule::Step& step);

  Finish<float> FinishAt(Addresses inputs) const;

  bool has_rest() const { return rest_.has_value(); }

  // Rewrites a block of the output, which has been through the Finish.
  void RunRest(Addresses inputs, std::byte* output, Block block) const;

 private:
  // Numbers of the step's inputs.
  std::optional<size_t> scale_;
  std::optional<size_t> bias_;
  std::optional<size_t> addend_;
  int64_t addend_step_ = 0;
  std::optional<float> low_;
  std::optional<float> high_;
  std::optional<FusedMaps> rest_;
};

}  // namespace gconv::cpu
