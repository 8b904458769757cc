#include "lower/passes/aliases.h"

#include <algorithm>
#include <array>
#include <span>
#include <string>
#include <string_view>

#include "base/format.h"

namespace gconv::lower::passes {
namespace {

struct Row {
  Aliasing aliasing;
  std::string_view operators;  // Each between spaces.
};

constexpr auto kRows = std::to_array<Row>({
    {Aliasing::kMetadata,
     " _assert_tensor_metadata empty_like full_like ones_like sym_numel sym_size zeros_like "},
    {Aliasing::kSame,
     " alias alpha_dropout detach dropout feature_alpha_dropout feature_dropout lift_fresh"
     " positive requires_grad "},
    {Aliasing::kRegroup, " _unsafe_view squeeze unflatten unsqueeze view view_as "},
    {Aliasing::kView,
     " adjoint as_strided broadcast_to chunk diagonal dsplit expand expand_as hsplit mH mT"
     " matrix_H moveaxis movedim narrow numpy_T permute select slice split split_with_sizes"
     " swapaxes swapdims t tensor_split transpose unbind unfold unsafe_chunk unsafe_split vsplit "},
    {Aliasing::kReshape, " contiguous flatten ravel reshape reshape_as "},
    {Aliasing::kUnsure,
     " _conj atleast_1d atleast_2d atleast_3d broadcast_tensors cartesian_prod conj conj_physical"
     " imag meshgrid real resolve_conj resolve_neg sum_to_size view_as_complex view_as_real "},
});

// gconv's own operators.
constexpr auto kOwnRows = std::to_array<Row>({
    {Aliasing::kMetadata,
     " check_dense check_dtype check_elements check_grad_mode check_inference_mode"
     " check_no_autocast check_requires_grad check_strides "},
    {Aliasing::kSame, " refuse_backward "},
    {Aliasing::kView, " as_strided "},
});

Aliasing Find(std::span<const Row> rows, const ir::Node& node) {
  const std::string word = Format(" {} ", node.op.name);
  const auto row = std::ranges::find_if(
      rows, [&](const Row& each) { return each.operators.find(word) != std::string_view::npos; });
  return row == rows.end() ? Aliasing::kNone : row->aliasing;
}

// The in-place operators whose pure forms are named irregularly.
struct Renaming {
  std::string_view name;
  std::string_view overload;
  std::string_view pure_overload;
};

constexpr auto kRenamings = std::to_array<Renaming>({
    {"floor_divide", "Tensor", ""},
    {"pow", "Scalar", "Tensor_Scalar"},
    {"pow", "Tensor", "Tensor_Tensor"},
    {"transpose", "", "int"},
});

// `to` returns its operand unless something about it changes or a copy is asked for.
Aliasing AliasingOfConversion(const ir::Function& function, const ir::Node& node) {
  const auto* operand = node.inputs.empty() ? nullptr : node.inputs[0].As<ir::ValueId>();
  if (operand == nullptr || node.outputs.empty() || !node.outputs[0]) {
    return Aliasing::kNone;
  }
  const ir::Type& from = function.values[*operand].type;
  const ir::Type& to = function.values[*node.outputs[0]].type;
  if (from.dtype != to.dtype || from.device != to.device) {
    return Aliasing::kNone;
  }
  // Positionally, `copy` is the flag that follows `non_blocking`.
  const ir::Datum* copy = FindAttribute(node, "copy");
  for (size_t i = 1; i < node.inputs.size(); ++i) {
    if (node.inputs[i - 1].Is<bool>() && node.inputs[i].Is<bool>()) {
      copy = &node.inputs[i];
    }
  }
  if (copy != nullptr && *copy == ir::Datum(true)) {
    return Aliasing::kNone;
  }
  bool reorders = false;
  ir::ForEachArgument<ir::Symbol>(node, [&](const ir::Symbol& symbol) {
    reorders =
        reorders || (symbol.name != "torch.strided" && symbol.name != "torch.preserve_format");
  });
  return reorders ? Aliasing::kUnsure : Aliasing::kSame;
}

// With one operand, einsum may only reorder axes or take a diagonal.
bool IsUnaryEinsum(const ir::Node& node) {
  const auto* operands = node.inputs.size() > 1 ? node.inputs[1].As<ir::Collection>() : nullptr;
  return node.op.name == "einsum" && operands != nullptr && operands->items.size() == 1;
}

}  // namespace

Aliasing AliasingOf(const ir::Function& function, const ir::Node& node) {
  if (node.op.domain != ir::kAtenDomain) {
    return node.op.domain == "gconv" ? Find(kOwnRows, node) : Aliasing::kNone;
  }
  if (node.op.name == "to" || node.op.name == "type_as") {
    return AliasingOfConversion(function, node);
  }
  if (IsUnaryEinsum(node)) {
    return Aliasing::kUnsure;
  }
  return Find(kRows, node);
}

bool KeepsStart(const ir::Node& view) {
  constexpr std::string_view kOperators =
      " _unsafe_view expand flatten mT permute reshape squeeze t transpose unflatten unfold"
      " unsqueeze view view_as ";
  return kOperators.find(Format(" {} ", view.op.name)) != std::string_view::npos;
}

std::optional<ir::OpName> PureForm(const ir::OpName& op) {
  ir::OpName pure = op;
  if (op.domain != ir::kAtenDomain || !op.name.ends_with('_')) {
    return std::nullopt;
  }
  if (op.name.starts_with("__i")) {
    pure.name.erase(2, 1);  // __iand__
  } else if (op.name.ends_with("__")) {
    return std::nullopt;
  } else {
    pure.name.pop_back();
  }
  for (const Renaming& renaming : kRenamings) {
    if (pure.name == renaming.name && op.overload == renaming.overload) {
      pure.overload = renaming.pure_overload;
    }
  }
  return pure;
}

}  // namespace gconv::lower::passes
