#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "converters/readable/aten/budget.h"
#include "converters/readable/aten/objects.h"
#include "converters/readable/aten/substitutes.h"
#include "converters/readable/file/weights_file.h"

namespace gconv::readable::aten {

// One of the functions in wrappers.py, or null.
const Definition* FindWrapper(std::string_view name);

// Walks `forward` as Python would, but adds a node wherever Python would compute. What it cannot
// follow exactly throws SourceError.
class Interpreter {
 public:
  // `aliases` are the variables that stand for a weight which is bound more than once.
  Interpreter(IrBuilder& builder, WeightsReader& weights, MemoryBudget& budget,
              std::map<std::string, ir::ValueId> aliases);

  // Fills in the function's body and its signature.
  void Run(const Class& model, const Definition& forward);

 private:
  // A mode that a call has entered, as PyTorch prints them.
  struct OpenCall {
    NodeRef mode;
    size_t offset;
  };

  // interpreter.cc: statements.

  // Runs a function's statements in `environment`, and gives what it returns.
  ir::Datum RunBody(const Definition& definition, size_t skipped, Environment& environment);
  void RunBlock(std::span<const Statement> statements);
  void RunAssignment(const Statement& statement);
  void Assign(const Expression& target, Object object);
  void AssignVariable(const Expression& name, Object object);
  void Unpack(const Expression& targets, const Object& object);
  void Delete(const Expression& target);
  void ApplyRecord(NodeRef at, const Record& record);

  // interpreter_expressions.cc.

  Object Evaluate(const Expression& expression);
  ir::Datum Data(const Expression& expression);
  ir::Datum ToDatum(const Object& object, size_t offset);
  ir::Datum ResultsToDatum(const Results& results, size_t offset);
  // Null unless `name` is a variable's.
  const Object* FindVariable(const Expression& name) const;
  Object Lookup(const Expression& name);
  Object MemberOf(const Object& owner, const std::string& name, size_t offset);
  Object TensorMember(ir::ValueId tensor, const std::string& name, size_t offset);
  const ir::Type& TrustedType(ir::ValueId tensor, size_t offset);
  Object ItemOf(const Object& whole, const ir::Datum& key, size_t offset);
  Object Subscript(const Expression& expression);
  std::vector<IndexPart> ReadIndex(const Expression& subscript);
  bool IsTrue(const Expression& condition);

  // interpreter_calls.cc.

  Object Call(const Expression& call);
  ir::Node Arguments(const Expression& call);
  Object CallGlobal(const std::string& name, const Expression& call);
  std::optional<Object> CallBuiltin(const std::string& name, const Expression& call);
  Object CallFunction(const std::string& name, ir::Node arguments, size_t offset);
  Object CallMethod(const Method& method, const Expression& call);

  // Nothing if wrappers.py has no such function.
  std::optional<Object> CallWrapper(const std::string& name, const ir::Node& arguments,
                                    size_t offset);

  // interpreter_regions.cc.

  void RunWith(const Statement& statement);
  ir::Node ReadMode(const std::string& name, const Expression& call);
  void RequireLeft(size_t open_calls, bool at_return);
  std::optional<Object> CallRegion(const std::string& name, const Expression& call);
  Object Enter(const std::string& name, const Expression& call);
  Object Leave(const Expression& call);

  // Whether the innermost region is one that a call has entered.
  bool IsInOpenCall();
  void CloseCall();

  Object Cond(const Expression& call);
  Object WhileLoop(const Expression& call);
  Object Wrapped(const std::string& name, const Expression& call);
  Closure FunctionAt(const Expression& expression);
  std::vector<ir::Datum> Operands(const Expression& call, size_t position);

  // Runs a function in the current graph, which is allowed once. Its first parameters become inputs
  // of that graph, one for each of `like`, or all of them if that is null. The rest are `captured`.
  ir::Datum Inline(const Closure& closure, const std::vector<ir::Datum>* like,
                   const std::vector<ir::Datum>& captured);

  // Inlines the function into a new region. Returns the region and the function's result.
  std::pair<ir::GraphId, ir::Datum> AddRegion(const Closure& closure,
                                              const std::vector<ir::Datum>* like,
                                              const std::vector<ir::Datum>& captured);

  // `tree` with the node's outputs in place of its values.
  ir::Datum OutputsLike(NodeRef node, ir::Datum tree);

  IrBuilder& builder_;
  Operations operations_;
  WeightsReader& weights_;
  MemoryBudget& budget_;
  SubstituteReader substitutes_;
  std::map<std::string, ir::ValueId> aliases_;
  const Class* model_ = nullptr;
  Environment* environment_ = nullptr;
  std::map<std::string, const Expression*> declared_;  // Types for the next assignment.
  std::vector<OpenCall> open_calls_;
  std::unordered_set<const Definition*> inlined_;
  bool in_wrapper_ = false;
  size_t depth_ = 0;
  size_t modes_ = 0;
  size_t nameless_ = 0;
};

}  // namespace gconv::readable::aten
