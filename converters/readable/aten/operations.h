#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "converters/readable/aten/ir_builder.h"
#include "converters/readable/aten/schemas.h"

namespace gconv::readable::aten {

// The results of a call. The node is given an output only when the code uses that result.
struct Results {
  NodeRef node;
  Returns returns;
};

// One part of a subscript.
struct IndexPart {
  enum class Kind { kItem, kSlice, kEllipsis };

  Kind kind = Kind::kItem;
  std::vector<ir::Datum> items;  // The item; or a start, an end and a step.
};

// Adds the nodes that PyTorch would record for Python's ways of using tensors and sizes. A use that
// no operator accepts throws SourceError at `offset`.
class Operations {
 public:
  explicit Operations(IrBuilder& builder) : builder_(builder) {}

  // Appends a node whose overload is already chosen.
  Results Call(ir::Node node);

  // Chooses the overload of `call.op.name`.
  Results Resolve(ir::Node call, CallStyle style, size_t offset);

  // The same, for an operator that gives one value.
  ir::ValueId Apply(std::string_view name, std::vector<ir::Datum> inputs, size_t offset);

  // `symbol` may be an augmented one, such as `+=`. Arithmetic on literals gives a literal.
  ir::Datum Operate(std::string_view symbol, std::vector<ir::Datum> operands, size_t offset);

  ir::ValueId Subscript(ir::ValueId tensor, const std::vector<IndexPart>& index, size_t offset);
  void SetItem(ir::ValueId tensor, const std::vector<IndexPart>& index, const ir::Datum& value,
               size_t offset);

  ir::ValueId Output(const Results& results, size_t position);
  bool IsTensor(const ir::Datum& datum) const;

 private:
  ir::ValueId OperateOnTensors(std::string_view symbol, std::vector<ir::Datum> operands,
                               size_t offset);

  IrBuilder& builder_;
};

}  // namespace gconv::readable::aten
