#include "trace/branches.h"

#include "trace/rules/arguments.h"

namespace gconv::trace {

ir::GraphId RegionOf(const ir::Node& node, std::string_view name) {
  const ir::Datum* attribute = FindAttribute(node, name);
  if (attribute == nullptr || !attribute->Is<ir::GraphId>()) {
    Fail(ErrorCode::kUnsupported, "its {} is not a graph of its own", name);
  }
  return *attribute->As<ir::GraphId>();
}

bool IsBranch(const ir::OpName& op) {
  return op.name == "If" && op.domain == ir::kOnnxDomain;
}

ir::GraphId ChooseBranch(const ir::Node& node, const Array& condition) {
  return RegionOf(node, OneInteger(condition) != 0 ? "then_branch" : "else_branch");
}

}  // namespace gconv::trace
