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

// All that a PyTorch graph assumes of its inputs' symbolic sizes, as the steps that check a call:
// measure the sizes, compute the symbols, and test the guards. The runtime, `gconv.load`, readable
// code and exported ONNX all take these steps, and so they agree.
struct Guards {
  // Throws kUnsupported if a size or a guard is no formula, or if the inputs do not decide a guard.
  explicit Guards(const Function& function);

  // One size of an input, or without an axis the value of an integer input.
  struct Size {
    std::string symbol;  // Stands for it in the formulas below. No text can name it.
    size_t input;
    std::optional<size_t> axis;
  };

  struct Definition {
    std::string symbol;
    Formula value;  // Of the sizes and of earlier symbols.
    size_t size;    // The position of the one that it is found from.
  };

  // A formula as text, with a size as "x.shape[0]". `input_names` has an entry for each input.
  std::string Describe(const Formula& formula, std::span<const std::string> input_names) const;

  // Throws kInvalidInput, naming the guard that fails. `shapes` has an entry for each input: a
  // tensor's shape, which is of the declared rank, or an integer's value alone. If that is
  // empty, as for an input that was left out, any guard on it fails.
  void Check(const Function& function, std::span<const Shape> shapes) const;

  std::vector<Size> sizes;
  std::vector<Definition> definitions;
  // That sizes equal their formulas, that symbols are in range, and then the function's own guards.
  // One that Python could not compute does not hold.
  std::vector<Formula> conditions;
};

// The names of the body's inputs.
std::vector<std::string> InputNames(const Function& function);

}  // namespace gconv::ir
