#pragma once

#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ir/function.h"
#include "ir/refusal.h"
#include "ir/state.h"
#include "lower/emitter.h"

namespace gconv::lower {

// Walks a pure PyTorch function, calls each node's rule, and checks what it gives against the
// recorded types.
class Translator {
 public:
  // Without `refuse`, throws kUnsupported, listing them all, if any operators have no rule. With
  // it, translation goes on past a refused node, and what it writes is then of no use.
  Translator(const ir::Function& function, const ir::State& state, Emitter& emitter,
             ir::RefusalHandler refuse);

  bool has_refused() const { return !refused_.empty(); }

  const ir::Function& function() const { return function_; }
  const ir::State& state() const { return state_; }
  Emitter& emitter() const { return emitter_; }

  bool IsRead(ir::ValueId id) const { return read_[Index(id)]; }
  void Bind(ir::ValueId id, Value value) { values_[Index(id)] = value; }
  Value Lookup(ir::ValueId id) const;

  bool IsComplex(ir::ValueId id) const { return complex_values_.contains(id); }
  void Bind(ir::ValueId id, const Complex& value) { complex_values_.insert_or_assign(id, value); }
  const Complex& LookupComplex(ir::ValueId id) const { return complex_values_.at(id); }

  // Writes a graph's nodes into the emitter's current graph, and returns its results.
  std::vector<Value> Translate(ir::GraphId id, const std::vector<Value>& inputs = {});

  // The same for a region that computes one scalar from scalars and `captured`. It is applied to
  // all elements of `arrays` at once, which broadcast. That needs pointwise operators.
  Value TranslateForEachElement(ir::GraphId id, std::vector<Value> arrays,
                                const std::vector<Value>& captured);

 private:
  void Translate(const ir::Node& node);
  void TranslateOrRefuse(const ir::Node& node);
  void Refuse(const ir::Node& node, const std::string& reason);

  const ir::Function& function_;
  const ir::State& state_;
  Emitter& emitter_;
  ir::RefusalHandler refuse_;
  std::set<const ir::Node*> refused_;
  std::unordered_set<ir::ValueId> broadcast_;  // Recorded as scalars, and computed as arrays.
  std::vector<bool> read_;
  std::vector<std::optional<Value>> values_;
  std::unordered_map<ir::ValueId, Complex> complex_values_;
};

// Converts a recorded type, with a number as a tensor of rank 0. Returns nothing if the dtype or
// the rank is unknown.
std::optional<infer::TensorInfo> RecordedInfo(const ir::Type& type);

}  // namespace gconv::lower
