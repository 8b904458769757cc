#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/module.h"
#include "runtime/state.h"

namespace gconv::runtime {

// The name of the input that each of these outputs becomes in the next call.
using CarryNames = std::map<std::string, std::string>;

// Throws kInvalidInput unless each name is that of a tensor of some method, and no two outputs go
// to one input.
void CheckCarryNames(const ir::Module& module, const CarryNames& names);

// The inputs and outputs of one function that the session carries. A method may have only one of a
// pair, and so leave a value to another method.
class Carry {
 public:
  struct Input {
    std::string name;
    size_t position;
    std::optional<size_t> result;       // The position of its next value.
    std::optional<size_t> length_axis;  // That along which it grows, as a KV cache does.
  };

  Carry(const ir::Function& function, const CarryNames& names);

  const std::vector<Input>& inputs() const { return inputs_; }

  // The name of the input that a result is carried to, or null.
  const std::string* TargetOf(size_t result) const;

  // Returns the caller's inputs, followed by the carried ones. Those that `state` has are only
  // described, and have no bytes. The others are empty, or are zeros if they do not grow.
  NamedArrays Complete(NamedArrays given, const State& state) const;

 private:
  Array FirstValue(const Input& input, const NamedArrays& given) const;

  const ir::Function& function_;
  std::vector<Input> inputs_;
  std::map<size_t, std::string> targets_;
};

}  // namespace gconv::runtime
