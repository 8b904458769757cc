#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "converters/readable/syntax/syntax.h"

namespace gconv::readable::tree {

// A class of torch.nn. Each parameter of its `__init__` is also an attribute.
struct Layer {
  const Class* definition;
  int64_t dims = 0;  // The attribute `dims` of such a class as Conv2d.

  // Without `self`.
  std::span<const Parameter> parameters() const;
};

// What torch.nn's layers do, from a Python file that is read as a model's own classes are. A class
// such as ConvNd in it stands for Conv1d, Conv2d and Conv3d.
class Layers {
 public:
  explicit Layers(std::string_view text);

  std::optional<Layer> Find(std::string_view name) const;
  // The class's name for a function's, as "MaxPool2d" for "max_pool2d". Empty if there is none.
  std::string NameLike(std::string_view function) const;

 private:
  std::vector<Class> classes_;
};

// Null if there is none. Of two with one name, the last holds.
const Definition* FindMethod(const Class& owner, std::string_view name);

}  // namespace gconv::readable::tree
