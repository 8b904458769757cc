#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "converters/readable/aten/budget.h"
#include "converters/readable/aten/stand_ins.h"
#include "converters/readable/aten/terms.h"
#include "converters/readable/file/weights_file.h"

namespace gconv::readable::aten {

// Walks `forward` as Python would, but adds a node wherever Python would compute. What it cannot
// follow exactly throws SourceError.
class Interpreter {
 public:
  // `aliases` are the variables that stand for a weight which is bound more than once.
  Interpreter(Assembler& assembler, WeightsReader& weights, Budget budget,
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
  void Assign(const Expression& target, Term term);
  void AssignVariable(const Expression& name, Term term);
  void Unpack(const Expression& targets, const Term& term);
  void Delete(const Expression& target);
  void ApplyRecord(NodeRef at, const Record& record);

  // interpreter_expressions.cc.

  Term Evaluate(const Expression& expression);
  ir::Datum Data(const Expression& expression);
  ir::Datum ToDatum(const Term& term, size_t offset);
  ir::Datum ResultsToDatum(const Results& results, size_t offset);
  // Null unless `name` is a variable's.
  const Term* FindVariable(const Expression& name) const;
  Term Lookup(const Expression& name);
  Term MemberOf(const Term& owner, const std::string& name, size_t offset);
  Term TensorMember(ir::ValueId tensor, const std::string& name, size_t offset);
  const ir::Type& TrustedType(ir::ValueId tensor, size_t offset);
  Term ItemOf(const Term& whole, const ir::Datum& key, size_t offset);
  Term Subscript(const Expression& expression);
  std::vector<IndexPart> ReadIndex(const Expression& subscript);
  bool IsTrue(const Expression& condition);

  // interpreter_calls.cc.

  Term Call(const Expression& call);
  ir::Node Arguments(const Expression& call);
  Term CallGlobal(const std::string& name, const Expression& call);
  std::optional<Term> CallBuiltin(const std::string& name, const Expression& call);
  Term CallFunction(const std::string& name, ir::Node arguments, size_t offset);
  Term CallMethod(const Method& method, const Expression& call);

  // Nothing if wrappers.py has no such function.
  std::optional<Term> CallWrapper(const std::string& name, const ir::Node& arguments,
                                  size_t offset);

  // interpreter_regions.cc.

  void RunWith(const Statement& statement);
  ir::Node ReadMode(const std::string& name, const Expression& call);
  void RequireLeft(size_t open_calls, bool at_return);
  std::optional<Term> CallRegion(const std::string& name, const Expression& call);
  Term Enter(const std::string& name, const Expression& call);
  Term Leave(const Expression& call);

  // Whether the innermost region is one that a call has entered.
  bool IsInOpenCall();
  void CloseCall();

  Term Cond(const Expression& call);
  Term WhileLoop(const Expression& call);
  Term Wrapped(const std::string& name, const Expression& call);
  Closure FunctionAt(const Expression& expression);
  std::vector<ir::Datum> Operands(const Expression& call, size_t position);

  // Runs a function, which can be done once. Its first parameters become inputs of the current
  // graph: as many as `like` has, or if that is null, all that `captured` leaves.
  ir::Datum Inline(const Closure& closure, const std::vector<ir::Datum>* like,
                   const std::vector<ir::Datum>& captured);

  // The same in a region of its own, and what it returns.
  std::pair<ir::GraphId, ir::Datum> AddRegion(const Closure& closure,
                                              const std::vector<ir::Datum>* like,
                                              const std::vector<ir::Datum>& captured);

  // `tree` with the node's outputs in place of its values.
  ir::Datum OutputsLike(NodeRef node, ir::Datum tree);

  Assembler& assembler_;
  Operations operations_;
  WeightsReader& weights_;
  Budget budget_;
  StandInReader stand_ins_;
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
