#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "converters/readable/syntax/names.h"

namespace gconv::readable::onnx {

// Whether a torch.nn.Module has, or may come to have, an attribute called `word`.
bool IsModuleAttribute(std::string_view word);

// The one identifier that stands for an operator's or an attribute's name. A plain name is itself.
// Any other ends with an underscore and has _XX for each odd byte: `lambda_`, `a_2eb_` for "a.b".
std::string EncodeName(std::string_view name);
std::optional<std::string> DecodeName(std::string_view identifier);

// Hands out the attributes of the model: methods, and dotted paths to tensors.
class PathNamer {
 public:
  PathNamer();

  std::string ClaimMethod(std::string_view name);
  std::string ClaimConstant(std::string_view name);

  // The path for a module of this dotted name, which is the same each time.
  std::string ClaimModule(std::string_view name);
  // A new path within a module's.
  std::string ClaimChild(const std::string& module, std::string_view name);
  // Such as "layer1.0.conv1.weight". No path is a prefix of another.
  std::string ClaimWeight(std::string_view name);

 private:
  std::string ClaimPart(const std::string& parent, std::string_view part);

  std::unordered_map<std::string, Namer> namers_;  // By the parent's path and a dot.
  std::unordered_map<std::string, std::string>
      children_;  // By the parent's path and the name in the model.
};

// The expression for a path, such as `self.layer1[0].conv1.weight`.
std::string PathExpression(std::string_view path);

}  // namespace gconv::readable::onnx
