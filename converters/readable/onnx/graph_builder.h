#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "converters/readable/file/weights_file.h"
#include "converters/readable/onnx/scope.h"
#include "converters/readable/syntax/syntax.h"
#include "ir/module.h"

namespace gconv::readable::onnx {

// The domain of a method that was added by hand.
inline constexpr std::string_view kLocalDomain = "local";

struct DeclaredMethod {
  ir::OpName name;
  size_t results = 0;
  bool recorded = false;  // If not, an edit added it, and its callers must import kLocalDomain.
  ir::Notes notes;
};

// What the operands of one of Python's operations must be, for ONNX's operator to mean the same. It
// can be checked only once their types have been inferred.
struct TypeConstraint {
  enum class Kind { kSameDType, kNumbers, kFloats, kFloat32, kBools };

  Kind kind;
  size_t offset;
  size_t function;
  std::vector<ir::ValueId> values;
};

void CheckConstraint(const TypeConstraint& constraint, const ir::Module& module);

// One of Python's operations that means the operator, for floats of one dtype.
std::optional<Expression> OperationFor(const ir::OpName& op, int64_t opset,
                                       std::vector<Expression> operands);

// What the methods of a module share.
struct ModuleContext {
  WeightsReader& weights;
  ir::State& state;
  std::unordered_map<std::string, DeclaredMethod> methods;  // All but forward, by identifier.
  std::map<ir::OpName, std::string> identifiers;
  std::unordered_map<std::string, ir::EntryId> entries;  // By path.
  size_t functions = 0;                                  // How many have been built.
  std::vector<TypeConstraint> constraints;
  // For code that was expanded from classes, the paths of the tensors which those have. The records
  // of nodes are not for such code.
  std::optional<std::set<std::string>> declared;
};

ir::Function BuildMethod(ModuleContext& module, const Definition& definition);

// Infers the types of an edited module, and checks the constraints on them.
void AnnotateAndCheck(const std::function<void(ir::Module&)>& annotate,
                      const std::vector<TypeConstraint>& constraints, ir::Module& module);

// What the graphs of a method share.
struct MethodContext {
  ModuleContext& module;
  std::string identifier;
  ir::Function function;
  std::unordered_map<std::string, int64_t> versions;  // The last import of each domain.
  std::vector<ir::ValueId> unrecorded;                // Their names may yet have to change.
};

// Builds the graph of one method or nested function. Failures throw SourceError.
class GraphBuilder {
 public:
  // `outer` is null for a method.
  GraphBuilder(MethodContext& method, const Definition& definition, const GraphBuilder* outer);

  // Adds the graph to the method's function.
  ir::GraphId Build();

 private:
  // The interface and the weights: graph_builder.cc.

  bool IsOperatorBody() const;
  std::string PlaceOf(std::string_view part) const;

  // A value takes the name in its record if it has one, and otherwise one like `fallback`.
  ir::ValueId AddValue(const Record& record, const std::string& fallback, ir::Type type);

  void AddAttributeParameter(const Parameter& parameter);

  // Python wants the inputs that have a default last, so their records say where they belong.
  void AddParameters();

  void AddResults();
  void CheckNothingIsLeft();
  ir::TensorId TensorAt(const std::string& path, size_t offset);
  ir::EntryId EntryAt(const std::string& path, size_t offset);

  // The weights that are the defaults of inputs, by path.
  std::multimap<std::string, ir::Weight> FindDefaults();

  ir::ValueId AddWeight(const std::string& path, const Record& record, size_t offset);
  void AddWeights(const std::vector<std::string>& paths);
  ir::ValueId WeightAt(const std::string& path, size_t offset);

  // graph_builder_statements.cc.

  void AddStatement(const Statement& statement);
  void AddOpset(const Statement& statement);
  void AddDefault(const Statement& statement, const Expression& fallback);
  void AddNode(const Statement& statement);
  Record TakeIfFlat(std::string_view subject, const std::string& place);

  // If a variable is assigned several times, the last value gets its record. So an output keeps its
  // name when a step is added to it.
  ir::ValueId Assign(const Expression& target);

  void CheckDeclarationsAreUsed() const;

  // graph_builder_calls.cc.

  // Reads a call as a node with no outputs yet. Its results go to `targets` variables, and the rest
  // to `*_` if `starred`.
  ir::Node ReadCall(const Expression& call, size_t targets, bool starred, const std::string& place);

  const DeclaredMethod* FindMethod(const Expression& callee);

  // `onnx.Conv`, or `domain.Name.overload`.
  ir::OpName ReadOperator(const Expression& callee);

  // Adds a node with one output, which no variable holds.
  ir::ValueId AddUnnamed(ir::Node node);

  ir::ValueId Operand(const Expression& expression);
  ir::Datum Argument(const Expression& expression, const std::string& place);
  ir::Datum NamedArgument(const Expression& name);
  ir::Datum ListArgument(const Expression& list, const std::string& place);

  // graph_builder_operations.cc.

  // Whether it is such as `x + 1`, `torch.sin(x)` or `x.sin()`.
  bool IsOperation(const Expression& expression) const;
  ir::Node ReadOperation(const Expression& expression);
  ir::ValueId NumberLike(const Expression& number, ir::ValueId tensor);

  MethodContext& method_;
  ModuleContext& module_;
  ir::Function& function_;
  const Definition& definition_;
  const GraphBuilder* outer_;
  Scope scope_;
  std::string place_;
  ir::Graph graph_;
  std::unordered_map<std::string, ir::ValueId> weights_;         // By path.
  std::unordered_map<std::string, size_t> attribute_positions_;  // Of those with no default yet.
  std::map<std::string, const Expression*> declared_;            // Types for the next assignment.
  std::unordered_set<std::string> recorded_names_;
  size_t nameless_ = 0;
  bool past_opsets_ = false;
};

}  // namespace gconv::readable::onnx
