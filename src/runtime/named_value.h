#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/array.h"
#include "ir/function.h"

// Sequences and optionals pass through the API as several named tensors, as Session::Run describes.

namespace gconv::runtime {

using NamedArrays = std::vector<NamedArray>;

// One input or output of a model: a tensor, a sequence of tensors, or an optional of either.
struct NamedValue {
  std::string name;
  bool optional = false;
  bool present = true;  // Only an optional may not be.
  bool sequence = false;
  bool maps = false;  // Whether the tensors are the keys and the values of a sequence of maps.
  std::vector<Array> tensors;

  bool is_tensor() const { return !optional && !sequence; }
};

// Such an output is two tensors: `NAME[keys]`, and `NAME[values]` with a row for each map.
bool IsSequenceOfMaps(const ir::Type& type);

// Appends the value's tensors, and the markers for its presence and length.
void Flatten(const NamedValue& value, NamedArrays& tensors);

// The inverse of flattening values one after another.
std::vector<NamedValue> Unflatten(const NamedArrays& tensors);

// Throws kUnsupported if the name of an input or output could be taken for a part of another.
void RequireDistinctNames(const ir::Function& function);

// Hands out a caller's tensors, which are in any order and must outlive it. Throws kInvalidInput if
// a name is repeated or the parts of a value disagree.
class ValueReader {
 public:
  explicit ValueReader(const NamedArrays& tensors);

  // Nothing if the caller gave no part of it.
  std::optional<NamedValue> Take(const std::string& name, const ir::Type& declared);

  // The first name that was not taken.
  std::optional<std::string_view> Leftover() const;

 private:
  const Array* TakeTensor(const std::string& name);
  bool TakeElements(NamedValue& value);

  const NamedArrays& tensors_;
  std::unordered_map<std::string_view, const Array*> untaken_;
};

}  // namespace gconv::runtime
