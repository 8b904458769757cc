#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "converters/readable/tree/bodies.h"

namespace gconv::readable::tree {

// What a variable could be called, besides its own hint.
struct NameHints {
  std::string parameter;  // That it is passed as.
  std::string module;     // That it comes from.
};

// Names the variables of one call. The names follow from the statements alone, so that equal layers
// get equal code.
class LocalNames {
 public:
  LocalNames(const Call& call, std::unordered_map<size_t, NameHints> hints,
             const IsReserved& is_reserved);

  // Renames the variables in `body`, and returns the start of its method.
  Definition Apply(std::vector<Statement>& body);

  // A name that no variable has.
  std::string Unused(const std::string& hint) const;

 private:
  struct Local {
    std::string name;
    size_t last_read = 0;
    size_t readers = 0;  // Statements.
  };

  static constexpr size_t kForever = SIZE_MAX;

  void CountReads(const std::vector<Statement>& statements, bool is_nested);
  Definition Header();
  void NameAll(std::vector<Statement>& statements, bool in_loop);
  void NameNested(Statement& statement);
  std::string Choose(size_t number, const Expression& value, bool in_loop);
  std::string FreeName(const std::string& hint);
  bool IsFree(const std::string& name) const;
  const std::string& Give(size_t number, std::string name);

  const Call& call_;
  const std::vector<Variable>& variables_;
  std::unordered_map<size_t, NameHints> hints_;
  const IsReserved& is_reserved_;
  std::unordered_map<size_t, Local> locals_;
  std::unordered_map<std::string, size_t> taken_until_;
  size_t position_ = 0;  // Of the statement in hand.
  size_t overflow_ = 0;
};

}  // namespace gconv::readable::tree
