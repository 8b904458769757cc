#pragma once

#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/unique_names.h"
#include "converters/pt2/json.h"
#include "ir/function.h"

namespace gconv::pt2 {

// Adds one serialised graph to a function. Such a graph is closed: it knows only its own names,
// and is handed whatever it needs from outside as an input.
class GraphImporter {
 public:
  // Nodes go to the end of `target`. `namer` serves the whole function, so that no region hides an
  // outer value. The first three arguments must outlive the importer.
  GraphImporter(const Json& graph, ir::Function& function, UniqueNames& namer, ir::GraphId target,
                int depth = 0);

  // Makes the value that an Argument names, with its recorded type.
  ir::ValueId Define(const Json& argument);

  // Makes a value that is an input of the target.
  ir::ValueId DefineInput(const Json& argument);

  void ImportNodes();

  ir::Datum ReadArgument(const Json& argument);

 private:
  using Arguments = std::span<const Json>;  // Of NamedArgument.

  ir::Graph& target() { return function_.graphs[target_]; }

  // graph_importer.cc
  ir::ValueId DefineName(const std::string& name);
  void Bind(const std::string& name, ir::Datum meaning);
  const ir::Datum& Find(const std::string& name) const;
  void ImportNode(const Json& source);
  void ReadArguments(Arguments arguments, ir::Node& node);

  // graph_importer_arguments.cc
  ir::Datum ReadChoice(std::string_view kind, const Json& value);
  // The names that Arguments give, with lists laid flat. An unnamed one, such as None, is null.
  static std::vector<const std::string*> NamesIn(std::span<const Json> arguments);

  // graph_importer_regions.cc
  void ImportHigherOrder(Arguments arguments, ir::Node& node);
  void ImportAutocast(Arguments arguments, ir::Node& node);
  void ImportGradMode(Arguments arguments, ir::Node& node);
  void ImportCond(Arguments arguments, ir::Node& node);
  void ImportWhileLoop(Arguments arguments, ir::Node& node);
  void Dissolve(const Json& source);
  std::vector<ir::Datum> ReadOperands(Arguments arguments);
  // The last inputs of the graph stand for `captured`, and the others become the region's own.
  ir::GraphId ImportRegion(const Json& graph_argument, std::span<const ir::Datum> captured);
  std::vector<ir::Datum> ImportWith(std::span<const ir::Datum> captured);
  void AddResult(const ir::Datum& result);
  void CheckRegions(const ir::Node& node) const;

  struct Record {
    ir::TypeKind kind;
    const Json* description;
  };

  const Json& graph_;
  ir::Function& function_;
  UniqueNames& namer_;
  ir::GraphId target_;
  int depth_;
  std::unordered_map<std::string_view, Record> records_;
  std::unordered_map<std::string_view, ir::Datum> scope_;
};

}  // namespace gconv::pt2
