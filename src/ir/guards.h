#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/shape.h"
#include "ir/formula.h"
#include "ir/function.h"

namespace gconv::ir {

// What a PyTorch graph assumes about its inputs' symbolic sizes, as the steps that check a call:
// read the sizes, compute the symbols, and test the guards. The runtime, `gconv.load`, readable
// code and exported ONNX all take these steps, so they accept the same calls.
struct Guards {
  // Throws kUnsupported if a size or a guard is not a formula, or if a guard uses a symbol that the
  // inputs do not determine.
  explicit Guards(const Function& function);

  // One size of an input, or without an axis the value of an integer input.
  struct Size {
    std::string symbol;  // Its name in the formulas below, which no parsed symbol can have.
    size_t input;
    std::optional<size_t> axis;
  };

  struct Definition {
    std::string symbol;
    Formula value;  // Of the sizes and of earlier symbols.
    size_t size;    // The index in `sizes` of the size that it is solved from.
  };

  // A formula as text, with a size as "x.shape[0]". `input_names` has an entry for each input.
  std::string Describe(const Formula& formula, std::span<const std::string> input_names) const;

  // Throws kInvalidInput, naming the guard that fails. `shapes` has an entry for each input: a
  // tensor's shape, which is of the declared rank, or an integer's value alone. If that is
  // empty, as for an input that was left out, any guard on it fails.
  void Check(const Function& function, std::span<const Shape> shapes) const;

  std::vector<Size> sizes;
  std::vector<Definition> definitions;
  // In order: sizes equal their formulas, symbols are in range, and the function's own guards hold.
  // A condition that would raise an exception in Python counts as false.
  std::vector<Formula> conditions;
};

// The names of the body's inputs.
std::vector<std::string> InputNames(const Function& function);

}  // namespace gconv::ir
