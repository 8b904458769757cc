#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "gconv/tensor.h"
#include "ir/function.h"

// Sequences and optionals pass through the API as several named tensors, as Session::Run describes.

namespace gconv {

// One input or output, whole.
struct Bundle {
  std::string name;
  bool optional = false;
  bool present = true;  // Only an optional may not be.
  bool sequence = false;
  std::vector<Tensor> tensors;

  bool is_tensor() const { return !optional && !sequence; }
};

// Appends the bundle's tensors, and those that give its form.
void Spread(const Bundle& bundle, NamedTensors& tensors);

// The inverse of spreading bundles one after another.
std::vector<Bundle> Regroup(const NamedTensors& tensors);

// Throws kUnsupported if the name of an input or output could be taken for a part of another.
void RequireDistinctNames(const ir::Function& function);

// Hands out a caller's tensors, which are in any order and must outlive it. Throws kInvalidInput if
// a name is repeated or the parts of a bundle disagree.
class BundleReader {
 public:
  explicit BundleReader(const NamedTensors& tensors);

  // Nothing if the caller gave no part of it.
  std::optional<Bundle> Take(const std::string& name, const ir::Type& declared);

  // The first name that was not taken.
  std::optional<std::string_view> Leftover() const;

 private:
  const Tensor* TakeTensor(const std::string& name);
  bool TakeElements(Bundle& bundle);

  const NamedTensors& tensors_;
  std::unordered_map<std::string_view, const Tensor*> untaken_;
};

}  // namespace gconv
