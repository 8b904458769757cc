#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/array.h"
#include "converters/readable/file/record.h"
#include "ir/module.h"

namespace gconv::readable::aten {

struct NodeRef {
  ir::GraphId graph;
  size_t position;

  bool operator==(const NodeRef&) const = default;
};

// Puts a function together, a node at a time. Python's variables outlast their `with` block, so a
// value of such a block becomes one of its results when it is first used outside.
class IrBuilder {
 public:
  // `function` is empty.
  IrBuilder(ir::State& state, ir::Function& function);

  ir::Function& function() { return function_; }
  ir::Node& node(NodeRef at) { return function_.graphs[at.graph].nodes[at.position]; }
  ir::GraphId current() const { return open_.back(); }

  // The path of the module that the next nodes come from.
  const std::string& origin() const { return origin_; }
  void set_origin(std::string origin) { origin_ = std::move(origin); }
  // The node that was last added to the current graph.
  std::optional<NodeRef> LastNode() const;

  // Whether it is a Python number, as opposed to a tensor.
  bool IsNumber(ir::ValueId id) const { return infos_[Index(id)].is_number == true; }

  // The type of an input or a weight, which no edit can make stale. Else null.
  const ir::Type* TrustedType(ir::ValueId id) const;

  // Whether the value is still named after its operator, since no variable has been assigned it.
  bool IsAnonymous(ir::ValueId id) const { return infos_[Index(id)].naming == Naming::kAnonymous; }

  // Gives a value the name in its record, or else `variable`.
  void Declare(ir::ValueId id, const std::string& variable, const Record& record, ir::Type type);

  // These three add to the current graph.
  ir::ValueId AddInput(bool is_number);
  void AddResult(ir::ValueId id);
  NodeRef Append(ir::Node added);

  // Returns a node's output, and creates it if need be. If the operator does not tell whether it is
  // a number, its annotation will.
  ir::ValueId Output(NodeRef at, size_t position, std::optional<bool> is_number);

  bool HasEntry(const std::string& name) const { return entries_.contains(name); }

  // Nothing if the state has no entry of that name.
  std::optional<ir::ValueId> FindWeight(const std::string& name);
  std::optional<ir::ValueId> AddWeight(const std::string& name);
  ir::ValueId AddConstant(Array array);

  // Starts a region that a later node will take, and makes it the current graph.
  ir::GraphId OpenRegion();

  // Appends `mode`, and makes its body the current graph.
  NodeRef OpenMode(ir::Node mode);
  void Close();

  // Makes `id` a result of the mode that has just closed, and returns the output for it.
  ir::ValueId Export(NodeRef mode, ir::ValueId id);

  // Makes names unique. After an edit, it also drops each type that mistakes a number for a tensor
  // or a tensor for a number.
  void Finish(bool edited);

 private:
  enum class Naming { kAnonymous, kVariable, kRecorded };

  struct ValueInfo {
    ir::GraphId defined_in;
    std::optional<bool> is_number;
    bool is_input_or_weight = false;
    Naming naming = Naming::kAnonymous;
    std::optional<ir::ValueId> exported;
  };

  ir::ValueId AddValue(std::string name, ir::GraphId defined_in, std::optional<bool> is_number);

  // The value by which `graph`, or the current one, can read `id`: itself, or a mode's output.
  ir::ValueId Visible(ir::ValueId id, std::optional<ir::GraphId> graph = std::nullopt);

  ir::State& state_;
  ir::Function& function_;
  std::vector<ValueInfo> infos_;  // By value.
  std::vector<ir::GraphId> open_;
  std::unordered_map<ir::GraphId, NodeRef> modes_;  // By body.
  std::unordered_map<std::string, ir::EntryId> entries_;
  std::unordered_map<std::string, ir::ValueId> weights_;
  std::string origin_;
  size_t constants_ = 0;
};

}  // namespace gconv::readable::aten
