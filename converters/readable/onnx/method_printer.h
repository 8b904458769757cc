#pragma once

#include <cstddef>
#include <limits>
#include <map>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "converters/readable/file/support_code.h"
#include "converters/readable/file/weights_file.h"
#include "converters/readable/onnx/names.h"
#include "converters/readable/syntax/layout.h"

namespace gconv::readable::onnx {

// One of ONNX's local functions.
struct PrintedMethod {
  std::string identifier;
  size_t results = 0;
  size_t fewest_operands = std::numeric_limits<size_t>::max();  // Of any call.
};

// What the functions of a module share.
struct PrintContext {
  const ir::State& state;
  WeightsWriter& weights;
  std::unordered_set<ir::EntryId> buffers;
  PathNamer paths;
  std::unordered_map<ir::EntryId, std::string> given_paths;  // That `paths` has handed out already.
  std::map<ir::OpName, PrintedMethod> methods;
  std::string code;  // The statement `class Model(torch.nn.Module): ...`.
  Names operators;   // The names of the helpers that it calls.
};

// Prints one function as a method, with its regions as nested functions.
class MethodPrinter {
 public:
  MethodPrinter(PrintContext& context, const ir::Function& function, std::string identifier);

  // Appends the method to the context's code.
  void Print();

 private:
  // Where a statement is printed, and the place of its records.
  struct Site {
    size_t indent;
    std::string place;
    std::string hint;  // A name for a constant or a nested function that it needs.
  };

  // method_printer.cc.
  void Emit(const Code& code, size_t indent);
  void EmitBlankLine();
  void FindUses();
  void NameOpset(const std::string& domain, const std::string& version, bool used);
  void NameOpsets();
  Target Declare(ir::ValueId id, const std::string& graph, std::string_view fallback, bool used,
                 Record record = {});
  std::vector<Code> Parameters(const ir::Graph& graph, const std::string& place);
  void PrintHeader(const ir::Graph& graph, const std::string& name, const std::string& place,
                   size_t indent);
  void PrintDefault(const std::string& variable, Code value, bool used, size_t indent);
  void PrintPrologue(size_t indent);
  std::string StoreWeight(const ir::Weight& weight);
  void PrintGraph(ir::GraphId id, const std::string& name, size_t indent);

  // method_printer_nodes.cc.
  void PrintNode(const ir::Node& node, const std::string& graph, size_t& nameless, size_t indent);
  Code Call(const ir::Node& node, const PrintedMethod* method, const Site& site);
  std::string Callee(const ir::OpName& op);
  Code Argument(const ir::Datum& datum, const Site& site);
  Code TensorArgument(ir::TensorId id, const Site& site);
  Code RegionArgument(ir::GraphId id, const Site& site);
  Code ListArgument(const ir::Collection& list, const Site& site);

  PrintContext& context_;
  WeightsWriter& weights_;
  const ir::Function& function_;
  std::string identifier_;
  Namer namer_;  // One for all its graphs, so that nothing is ever shadowed.
  std::vector<std::string> expressions_;  // By value.
  std::vector<bool> used_;                // By value.
  std::unordered_set<std::string> used_attributes_;
  std::map<std::string, std::string> opset_variables_;  // By domain, for those that are called.
  std::vector<Code> opset_statements_;
};

}  // namespace gconv::readable::onnx
