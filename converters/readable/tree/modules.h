#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/shape.h"
#include "converters/readable/syntax/syntax.h"
#include "ir/state.h"

// The tree of modules that is to be printed.

namespace gconv::readable::tree {

struct OwnTensor {
  std::string name;
  Shape shape;
  ir::EntryKind kind;
};

struct Module {
  // All but the first are classes of torch.nn.
  enum class Kind { kOwn, kLayer, kSequential, kList, kDict };

  size_t id = 0;
  std::string name;        // Its attribute's, or for an item of a list one like the list's.
  std::string class_name;  // Empty if the model does not say.
  Kind kind = Kind::kOwn;
  Expression constructor;   // Of a layer, with a keyword for every argument.
  bool is_inlined = false;  // Its statements are printed in its caller's method.
  bool reads_mode = false;  // Whether its own code may depend on `self.training`.
  std::vector<OwnTensor> tensors;
  std::vector<std::string> order;  // Of the children.
  std::map<std::string, Module*, std::less<>> children;

  // These are known once the tree is printed.
  std::vector<Definition> methods;
  bool is_called = false;    // Always through `forward`, so that its hooks fire.
  bool is_iterated = false;  // The code goes through all of its children, whichever they are.

  // Whether its children are 0, 1 and so on.
  bool IsList() const;
};

class ModuleTree {
 public:
  ModuleTree();
  ModuleTree(const ModuleTree&) = delete;
  ModuleTree& operator=(const ModuleTree&) = delete;

  Module& root() { return modules_[0]; }
  Module& operator[](size_t id) { return modules_[id]; }

  // Adds the module and its ancestors, unless they are there. Throws kUnsupported if it is too
  // deep.
  Module& At(std::string_view path);
  // Makes `path` another name of a module.
  void Share(std::string_view path, Module& module);
  void AddTensor(std::string_view path, Shape shape, ir::EntryKind kind);

  // Where the model names no class, takes a module whose children are numbered for a list. It fills
  // the gaps in that, and drops the inlined modules that have nothing in them.
  void GuessLists();

  // Each module once, after its children.
  std::vector<Module*> ChildrenFirst();

 private:
  Module& AddChild(Module& parent, std::string_view name);

  std::deque<Module> modules_;
  std::set<std::pair<size_t, std::string>> tensor_names_;
};

// The expression for what is at `path` within `module`. A subscript that picks a module from a list
// has kListItem as its text, and the list's id as its offset.
Expression MemberAt(const Module& module, std::string_view path);
inline constexpr std::string_view kListItem = "item";

// What follows `ancestor` in `path`. Nothing, unless the path is below it.
std::optional<std::string_view> PathWithin(std::string_view ancestor, std::string_view path);
std::string_view ParentPath(std::string_view path);
std::string CommonPath(std::string_view a, std::string_view b);

}  // namespace gconv::readable::tree
