#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>

#include "ir/module.h"

namespace gconv::trace {

// The opsets of ONNX whose meaning the rules know.
inline constexpr int64_t kOldestOpset = 7;
inline constexpr int64_t kNewestOpset = 27;

// ONNX's own definitions of operators in terms of others. They are slow to load, so they are asked
// for only when an operator has no rule.
struct Definitions {
  bool (*exists)(const ir::OpName& op, int64_t opset);
  std::optional<ir::Module> (*build)(const ir::Node& node, int64_t opset,
                                     std::span<const ir::Type> input_types);
};

class Scope;

// The operators that the runtime can run on the host, between segments. The tracer only has to know
// where to stop for one, so the runtime describes them here and keeps their implementations.
struct HostOperators {
  bool (*exists)(const ir::OpName& op);
  // Throws kUnsupported if the node has an input or attribute that the host does not support.
  void (*check)(const Scope& scope, const ir::Node& node);
};

// The two ways to run a node that no rule translates.
struct Fallbacks {
  HostOperators host;
  Definitions definitions;
};

// An attribute's value, with the state that any tensor in it belongs to.
struct Argument {
  const ir::Datum* value;
  const ir::State* state;
};

// A function as one call of it sees it: with the caller's attributes in place.
class Scope {
 public:
  // The main method, which the module must have.
  Scope(const std::shared_ptr<const ir::Module>& module, Fallbacks fallbacks);

  const ir::Function& function() const { return *function_; }
  const ir::State& state() const { return module_->state; }
  const Fallbacks& fallbacks() const { return fallbacks_; }

  // Of ONNX's default domain, or 0 if it is not imported.
  int64_t opset() const { return opset_; }

  std::optional<Argument> FindArgument(const ir::Node& node, std::string_view name) const;

  // The tensor that a value holds, if it is a weight of any of the function's graphs.
  std::optional<Array> FindWeight(ir::ValueId value) const;

  // The module's own definition of an operator, or null.
  const ir::Function* FindLocal(const ir::OpName& op) const;

  // The scope of the function that `node` calls, which must not outlive this one. Throws
  // kUnsupported if the operator has no definition.
  Scope Enter(const ir::Node& node, std::span<const ir::Type> input_types) const;

 private:
  Scope(std::shared_ptr<const ir::Module> module, const ir::Function& function, Fallbacks fallbacks,
        int64_t inherited_opset);

  ir::Node WithArguments(const ir::Node& node) const;

  std::shared_ptr<const ir::Module> module_;
  const ir::Function* function_;
  Fallbacks fallbacks_;
  int64_t opset_;
  int depth_ = 0;
  std::map<std::string, Argument, std::less<>> arguments_;
  std::unordered_map<ir::ValueId, ir::TensorId> weights_;
  // A view of a storage is made once, so that every plan knows it by one Storage::id.
  mutable std::unordered_map<ir::TensorId, Array> arrays_;
};

}  // namespace gconv::trace
