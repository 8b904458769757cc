#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/function.h"
#include "ir/state.h"

// What a graph means, apart from how PyTorch happened to record it. People write neither default
// arguments nor the checks that export adds, and they read a size wherever they need it. So their
// code gives a graph that is not the original, but has its normal form.

namespace gconv::readable::aten {

// The node with each argument as a keyword, and without those that have their default. Nothing, if
// the table of schemas lacks its operator.
std::optional<ir::Node> WithKeywords(const ir::Node& node);

// The same text for nodes that do the same to the same operands.
std::string NormalText(const ir::Node& node, const std::function<std::string(ir::ValueId)>& name);

// What a node adds to its graph's meaning.
enum class Effect {
  kOperator,
  kNone,        // A check that export adds to a conversion.
  kIdentity,    // A view of all of its operand.
  kSize,        // One of its operand's sizes.
  kArithmetic,  // On Python's numbers.
};

class Effects {
 public:
  explicit Effects(const ir::Function& function);

  Effect Of(const ir::Node& node) const;

 private:
  // Whether the graph can tell a view from its base, or a size now from that size later.
  bool sees_views_ = false;
};

// The size that a node of kSize reads from a tensor of this type, if the type says.
ir::Dim SizeRead(const ir::Node& node, const ir::Type& type);

// Where two functions first differ in meaning: the modules of the nodes there. Nothing if they do
// not. Only `typed` needs the types of its values. The states have the same tensors.
std::optional<std::vector<std::string>> FirstDifference(const ir::Function& typed,
                                                        const ir::State& typed_state,
                                                        const ir::Function& other,
                                                        const ir::State& other_state);

}  // namespace gconv::readable::aten
