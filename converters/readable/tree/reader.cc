#include "converters/readable/tree/reader.h"

#include <deque>
#include <set>
#include <utility>

#include "base/text.h"
#include "converters/readable/syntax/names.h"
#include "converters/readable/syntax/parser.h"
#include "converters/readable/syntax/source_error.h"
#include "converters/readable/syntax/unparser.h"

namespace gconv::readable::tree {
namespace {

void AddAttributes(const Expression& code, std::set<std::string>& names) {
  if (code.form == Form::kMember) {
    names.insert(code.text);
  }
  for (const Expression& item : code.items) {
    AddAttributes(item, names);
  }
}

void AddAttributes(const Definition& function, std::set<std::string>& names);

void AddAttributes(const std::vector<Statement>& block, std::set<std::string>& names) {
  for (const Statement& statement : block) {
    if (statement.value) {
      AddAttributes(*statement.value, names);
    }
    for (const Definition& function : statement.definition) {
      AddAttributes(function, names);
    }
    AddAttributes(statement.block, names);
    AddAttributes(statement.otherwise, names);
  }
}

// Adds each name that follows a dot.
void AddAttributes(const Definition& function, std::set<std::string>& names) {
  AddAttributes(function.body, names);
  AddAttributes(function.result, names);
}

}  // namespace

Reader::Reader(const SourceFile& source, size_t extra_size, const Layers& layers)
    : code_size_(source.Get(kModelClass).back().offset + extra_size), allowance_(code_size_) {
  for (const Tokens statement : source.Classes()) {
    Class parsed = ParseModel(statement);
    if (!parsed.classes.empty()) {
      FailAt(parsed.classes[0].offset, "a class may not be inside another");
    }
    const std::string name = parsed.name;
    classes_[name] = std::move(parsed);
  }
  const Tokens model = source.Get(kModelClass);
  const Expression name = model[0].text == "class"
                              ? Expression{Form::kName, model[1].offset, std::string(kModelClass)}
                              : ParseSetting(model);
  if (name.form != Form::kName || !classes_.contains(name.text)) {
    FailAt(name.offset, "expected one of the classes above");
  }
  root_ = Instantiate(CallOf(name, {}), classes_, layers, allowance_);
  instances_ = AllInstances(root_);
}

void Reader::SetAttribute(std::string_view path, const std::string& name, Expression value) {
  Instance* instance = &root_;
  for (const std::string_view part : Split(path, '.')) {
    instance = instance->children.at(std::string(part)).get();
  }
  instance->attributes[name] = std::move(value);
}

void Reader::RequireOnlyMethods(const std::vector<std::string>& entry_points) const {
  std::set<std::string> known(entry_points.begin(), entry_points.end());
  known.insert("__init__");
  for (const Definition& method : root_class().methods) {
    AddAttributes(method, known);
  }
  for (const Definition& method : root_class().methods) {
    if (!known.contains(method.name)) {
      FailAt(method.offset, "nothing calls {}, and the model's methods are {}", method.name,
             Join(entry_points, ", "));
    }
  }
}

Definition Reader::Expand(const Definition& method, const Path& path) {
  return tree::Expand(root_, method, path, allowance_);
}

void KeepNotes(const ir::Function& before, ir::Function& after) {
  std::map<std::pair<std::string_view, ir::OpName>, std::deque<const ir::Node*>> earlier;
  for (const ir::Graph& graph : before.graphs) {
    for (const ir::Node& node : graph.nodes) {
      earlier[{node.module_path, node.op}].push_back(&node);
    }
  }
  for (ir::Graph& graph : after.graphs) {
    for (ir::Node& node : graph.nodes) {
      const auto found = earlier.find({node.module_path, node.op});
      if (found != earlier.end() && !found->second.empty()) {
        const ir::Node& original = *found->second.front();
        found->second.pop_front();
        node.name = original.name;
        node.source = original.source;
        node.notes = original.notes;
      }
    }
  }
}

}  // namespace gconv::readable::tree
