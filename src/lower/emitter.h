#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "ir/function.h"
#include "ir/state.h"
#include "lower/value.h"

namespace gconv::lower {

// Where in the source the nodes being written come from.
struct Origin {
  std::string name;  // For their values.
  std::string module_path;
};

struct Region {
  ir::GraphId id;
  std::vector<infer::TensorInfo> results;
};

// Writes one ONNX function. Rules use it through value.h and ops.h. Names given here are only
// hints: one that is taken gets a suffix, and inputs, results and weights have priority.
class Emitter {
 public:
  Emitter(ir::State& state, int64_t opset, bool has_f16 = true);

  int64_t opset() const { return opset_; }
  bool has_f16() const { return has_f16_; }
  const infer::TensorInfo& info(ir::ValueId id) const { return records_[Index(id)].info; }
  const std::string& name(ir::ValueId id) const { return function_.values[id].name; }
  const Array* AsConstant(ir::ValueId id) const;

  void set_origin(Origin origin) { origin_ = std::move(origin); }

  // A value that nothing defines yet.
  Value AddValue(std::string name, infer::TensorInfo info);
  Value AddInput(std::string name, infer::TensorInfo info);
  Value AddWeight(std::string name, ir::EntryId entry);
  void SetDefault(Value input, ir::EntryId entry);
  Value AddConstant(const Array& array);

  // If the current graph already has an equal node, returns the results of that one instead,
  // unless it draws random numbers.
  std::vector<Value> AddNode(std::string_view name, const Inputs& inputs,
                             std::vector<ir::Attribute> attributes,
                             const std::vector<infer::TensorInfo>& results);

  // Writes a subgraph: `body` is given its inputs, and returns its results.
  using Body = std::function<std::vector<Value>(const std::vector<Value>&)>;
  Region AddRegion(const std::vector<infer::TensorInfo>& inputs, const Body& body);

  // An empty name leaves the value's own.
  void AddResult(Value value, std::string name = "");

  // Makes a run fail unless `condition`, a bool of rank 0, holds. ONNX has no assertion, so this
  // is an index out of range on which the graph's first result is made to depend. The node is named
  // `message`, for runtimes to show.
  void Assert(Value condition, std::string_view message = "an assertion fails");

  // Makes a shape depend on the assertions so far. A runtime that plans by shapes then evaluates
  // them at this point, and reports a failed assertion rather than the error that it leads to.
  void FlushAssertions();

  // Fills in the unknown sizes of `value` from those that PyTorch recorded.
  void Refine(Value value, const Dims& recorded);

  // Removes what no result needs, names the rest, and adds the constants to the state.
  ir::Function Finish() &&;

 private:
  struct Record {
    infer::TensorInfo info;
    std::optional<Array> constant;
    std::optional<ir::GraphId> result_of;  // The graph that could return it as it is.
  };

  struct Scope {
    ir::GraphId id;
    std::multimap<std::vector<std::optional<ir::ValueId>>, size_t> nodes_by_inputs;
    std::optional<Value> checked_zero;  // 0, once every assertion has passed.
  };

  ir::Graph& graph() { return function_.graphs[scopes_.back().id]; }

  // Makes the graph's first result depend on `zero`, a scalar that is 0 unless an assertion fails.
  void DependOn(Value zero);

  ir::State& state_;
  int64_t opset_;
  bool has_f16_;
  ir::Function function_;
  std::deque<Record> records_;  // One for each value. A deque keeps references valid.
  std::map<std::tuple<DType, Shape, std::string_view>, ir::ValueId> constants_;
  std::vector<Scope> scopes_;
  std::vector<ir::GraphId> asserting_regions_;
  Origin origin_;
};

// Whether ONNX has this dtype at `opset`.
bool OpsetHasDType(DType dtype, int64_t opset);

}  // namespace gconv::lower
