#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "ir/graph.h"

// What the passes know about each of PyTorch's operators, in one table. The traits of an operator
// hold for all its overloads. One with no row has the defaults.

namespace gconv::lower {

// Whether the results share memory with an operand.
enum class Aliasing : uint8_t {
  kNone,
  kMetadataOnly,  // They do not, and the operator reads no elements. Checks are of this kind.
  kIdentity,      // The result is the first operand.
  kReshapeView,   // A view of the first operand, with its elements in the same order.
  kView,          // Any other view of the first operand.
  kViewOrCopy,    // kReshapeView or a copy, depending on the operand's layout.
  kMayAlias,      // A view of any operand or a copy, depending on what the graph does not record.
  // passes::AliasingOf resolves these two into one of the above, from the node's arguments.
  kConversion,
  kMayAliasIfUnary,
};

// How the memory layout of the results follows from that of the operands.
enum class LayoutRule : uint8_t {
  kUnknown,
  kRowMajor,
  kRowMajorIfOperandsAre,
  kLikeFirstOperand,  // As for elementwise operators.
  kPermutesAxes,
  kSwapsAxes,
  kSwapsLastAxes,
  kSlices,  // Along the axis that the second argument gives.
};

// The dtype to which autocast brings the floating-point operands.
enum class CastPolicy : uint8_t {
  kUnchanged,
  kLow,  // The region's lower precision.
  kFloat32,
  kPromote,  // f32 if any operand is f32, and otherwise kLow.
  // PyTorch casts inside the operator, for some arguments only, so the result's dtype decides.
  kResultDType,
};

// For an operator that splits a tensor, what its second argument gives.
enum class SplitKind : uint8_t {
  kNoSplit,
  kChunks,      // The largest number of results.
  kSections,    // The number of results, or the positions between them.
  kSplitSize,   // One size for all results.
  kSplitSizes,  // The size of each result.
  kUnbind,      // The axis, which has one result for each position.
};

struct OpTraits {
  Aliasing aliasing = Aliasing::kNone;
  bool keeps_offset = false;  // The view always starts at its operand's first element.
  LayoutRule layout = LayoutRule::kUnknown;
  CastPolicy cpu = CastPolicy::kUnchanged;
  CastPolicy cuda = CastPolicy::kUnchanged;
  SplitKind split = SplitKind::kNoSplit;
};

// The name without its overload: "relu" in the domain aten, and "gconv::scatter" in any other.
std::string QualifiedName(const ir::OpName& op);

OpTraits TraitsOf(const ir::OpName& op);

// If `op` writes to its first operand, returns the operator that gives the new value instead.
std::optional<ir::OpName> OutOfPlaceVariant(const ir::OpName& op);

// The tensor that an `out=` form writes its one result to, or null.
const ir::ValueId* OutArgument(const ir::Node& node);

}  // namespace gconv::lower
