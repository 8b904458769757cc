#include "converters/readable/aten/operators.h"

#include <algorithm>
#include <array>
#include <vector>

#include "base/format.h"
#include "converters/readable/syntax/lexer.h"
#include "converters/readable/syntax/literals.h"
#include "converters/readable/syntax/names.h"
#include "ir/pytorch.h"

namespace gconv::readable::aten {
namespace {

constexpr auto kInfixes = std::to_array<Infix>({
    {"+", 2, "add", "add", "add"},
    {"-", 2, "sub", "sub", "rsub"},
    {"*", 2, "mul", "mul", "mul"},
    {"/", 2, "truediv", "div"},
    {"//", 2, "floordiv", "floor_divide"},
    {"%", 2, "mod", "remainder"},
    {"**", 2, "pow", "pow"},
    {"@", 2, "matmul", "matmul"},
    {"&", 2, "and_", "bitwise_and", "bitwise_and"},
    {"|", 2, "or_", "bitwise_or", "bitwise_or"},
    {"^", 2, "xor", "bitwise_xor", "bitwise_xor"},
    {"<<", 2, "lshift", "bitwise_left_shift"},
    {">>", 2, "rshift", "bitwise_right_shift"},
    {"==", 2, "eq", "eq", "eq"},
    {"!=", 2, "ne", "ne", "ne"},
    {"<", 2, "lt", "lt", "gt"},
    {"<=", 2, "le", "le", "ge"},
    {">", 2, "gt", "gt", "lt"},
    {">=", 2, "ge", "ge", "le"},
    {"-", 1, "neg", "neg"},
    {"+", 1, "pos", "positive"},
    {"~", 1, "invert", "bitwise_not"},
    {"not", 1, "not_"},
});

// Functions outside the dispatcher. A name that is not listed is never called.
struct FunctionGroup {
  std::string_view prefix;
  std::string_view domain;
  std::string_view names;  // Each between spaces.
};

constexpr std::string_view kVmapCalls =
    " _add_batch_dim _remove_batch_dim _vmap_decrement_nesting _vmap_increment_nesting"
    " lazy_load_decompositions ";

// What checks the assumptions of a trace. The last two give tensors their gradients.
constexpr std::string_view kCheckDomain = "gconv";
constexpr std::string_view kChecks =
    " check_dense check_dtype check_elements check_grad_mode check_inference_mode check_no_autocast"
    " check_property check_requires_grad check_strides refuse_backward with_backward ";

// The first row that has an operator is how it is written.
constexpr auto kFunctionGroups = std::to_array<FunctionGroup>({
    {"operator.", ir::kPythonDomain,
     " abs add and_ eq floordiv ge gt le lshift lt mod mul ne neg not_ or_ pos pow rshift sub"
     " truediv xor "},
    {"math.", ir::kPythonDomain, " ceil floor log2 sqrt trunc "},
    {"torch.", ir::kPythonDomain,
     " _sym_sqrt sym_float sym_int sym_ite sym_max sym_min sym_not sym_sqrt sym_sum "},
    {"", ir::kPythonDomain, " abs round "},
    {"", kCheckDomain, kChecks},
    {"predispatch.", ir::kFunctorchDomain, kVmapCalls},
    {"torch._functorch.predispatch.", ir::kFunctorchDomain, kVmapCalls},
    {"run_", ir::kHigherOrderDomain, " flex_attention "},
    {"torch.ops.higher_order.", ir::kHigherOrderDomain, " associative_scan map_impl scan "},
});

// Libraries that reach files or the terminal, what `torch.ops` has besides libraries, and domains
// that gconv gives a meaning of its own.
constexpr std::string_view kRefusedDomains =
    " debugprims image prim profiler video_reader import_module load_library loaded_libraries"
    " functorch gconv higher_order onnx python torch ";
constexpr std::string_view kRefusedNames = " _print from_file save warn ";

// Any other name of this form is one of Python's, and may lead to any object.
constexpr std::string_view kSpecialOperators =
    " __and__ __iand__ __ilshift__ __ior__ __irshift__ __ixor__ __lshift__ __or__ __rshift__"
    " __xor__ ";

bool IsListed(std::string_view list, std::string_view word) {
  return IsIdentifier(word) && list.find(Format(" {} ", word)) != list.npos;
}

bool MayDispatch(const ir::OpName& op) {
  return IsPlainIdentifier(op.domain) && !IsListed(kRefusedDomains, op.domain) &&
         (IsPlainIdentifier(op.name) || IsListed(kSpecialOperators, op.name)) &&
         !(op.domain == ir::kAtenDomain && IsListed(kRefusedNames, op.name)) &&
         (op.overload.empty() ||
          (IsPlainIdentifier(op.overload) && IsLetter(op.overload[0]) && op.overload != "default"));
}

}  // namespace

std::span<const Infix> Infixes() {
  return kInfixes;
}

const Infix* FindInfix(std::string_view symbol, size_t operands) {
  const auto* row = std::ranges::find_if(kInfixes, [&](const Infix& infix) {
    return infix.symbol == symbol && infix.operands == operands;
  });
  return row == kInfixes.end() ? nullptr : row;
}

const Infix* FindInfix(const ir::OpName& op) {
  const auto* row = std::ranges::find(kInfixes, op.name, &Infix::on_numbers);
  return row == kInfixes.end() || op.domain != ir::kPythonDomain || !op.overload.empty() ? nullptr
                                                                                         : row;
}

std::string CalleeCode(const ir::OpName& op) {
  for (const FunctionGroup& group : kFunctionGroups) {
    if (op.domain == group.domain && op.overload.empty() && IsListed(group.names, op.name)) {
      return Format("{}{}", group.prefix, op.name);
    }
  }
  if (!MayDispatch(op)) {
    return Format("{}({}, {}, {})", kRefusedOperator, StringLiteral(op.domain),
                  StringLiteral(op.name), StringLiteral(op.overload));
  }
  return Format("{}{}.{}.{}", op.domain == ir::kAtenDomain ? "" : "torch.ops.", op.domain, op.name,
                op.overload.empty() ? "default" : op.overload);
}

std::optional<ir::OpName> ReadCallee(std::string_view dotted) {
  for (const FunctionGroup& group : kFunctionGroups) {
    if (dotted.starts_with(group.prefix) &&
        IsListed(group.names, dotted.substr(group.prefix.size()))) {
      return ir::OpName{std::string(group.domain), std::string(dotted.substr(group.prefix.size()))};
    }
  }
  constexpr std::string_view kLibraries = "torch.ops.";
  if (dotted.starts_with(kLibraries)) {
    dotted.remove_prefix(kLibraries.size());
  } else if (!dotted.starts_with("aten.")) {
    return std::nullopt;
  }
  std::vector<std::string_view> parts = Split(dotted, '.');
  if (parts.size() == 2 && parts[0] != ir::kAtenDomain) {
    parts.emplace_back("default");
  }
  if (parts.size() != 3 || parts[0] == ir::kRegionDomain || parts[0] == ir::kPythonDomain) {
    return std::nullopt;
  }
  return ir::OpName{std::string(parts[0]), std::string(parts[1]),
                    std::string(parts[2] == "default" ? "" : parts[2])};
}

bool IsCheck(std::string_view name) {
  return IsListed(kChecks, name);
}

Returns ReturnsOf(const ir::OpName& op) {
  if (const Overload* overload = FindOverload(op)) {
    return overload->returns;
  }
  if (op.domain == ir::kFunctorchDomain) {
    return op.name.ends_with("_batch_dim") ? Returns::kTensor : Returns::kUnknown;
  }
  if (op.domain == kCheckDomain && IsCheck(op.name)) {
    const Returns tensors = op.name == "with_backward" ? Returns::kList : Returns::kTensor;
    return op.name.starts_with("check_") ? Returns::kNone : tensors;
  }
  if (op.domain == ir::kHigherOrderDomain) {
    return Returns::kList;
  }
  return op.domain == ir::kPythonDomain ? Returns::kNumber : Returns::kUnknown;
}

bool IsWithBlock(const ir::Node& node) {
  const bool has_body = node.attributes.size() == 1 && node.attributes[0].value.Is<ir::GraphId>();
  const size_t flags = node.op.name == "checkpoint" ? 2 : 1;
  const size_t settings = node.op.name == "autocast" ? 4 : flags;
  return ir::IsMode(node) && has_body && node.inputs.size() == settings;
}

}  // namespace gconv::readable::aten
