#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "ir/graph.h"

// What ATen's public operators take and return, from schemas.txt. It tells which overload a call
// means when the code does not say.

namespace gconv::readable::aten {

enum class Returns { kUnknown, kNone, kTensor, kNumber, kTuple, kList };

struct FormalParameter {
  std::string_view name;
  std::string_view type;
  bool keyword_only = false;
  bool has_default = false;
  std::string_view default_value;  // As Python spells it. Empty if the table does not say.
};

struct Overload {
  std::string_view name;  // Empty for the default.
  Returns returns = Returns::kUnknown;
  std::vector<std::string_view> fields;  // Of a tuple. They may be empty.
  std::vector<FormalParameter> formals;
};

// How code names an operator. The values are the marks in schemas.txt.
enum class CallStyle : char {
  kPacket = 'p',    // aten.add, and torch's own bindings
  kFunction = 'f',  // torch.add
  kMethod = 'm',    // x.add
  kLayer = 'n',     // torch.nn.functional.gelu
};

using IsNumber = std::function<bool(ir::ValueId)>;

// Whether `name` can be called in that style, and then passes its arguments to the operator
// unchanged.
bool IsExposed(std::string_view name, CallStyle style);

// Null if the table lacks it.
const Overload* FindOverload(const ir::OpName& op);

// `call` as a node of each overload that accepts it, in order of preference, and with its arguments
// as PyTorch would record them. A method's first input is the tensor that it is called on.
std::vector<ir::Node> Candidates(const ir::Node& call, CallStyle style, const IsNumber& is_number);

}  // namespace gconv::readable::aten
