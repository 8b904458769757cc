#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The syntax tree of the subset. Offsets are of bytes in the parsed text.

namespace gconv::readable {

enum class Form {
  kName,           // text; also None, True, False, ... and ?
  kNumber,         // text, as written
  kString,         // text, decoded
  kNegation,       // -items[0]
  kStarred,        // *items[0]
  kOperation,      // items[0] text items[1], or text items[0]. Its offset is the operator's.
  kConditional,    // items[0] if items[1] else items[2]
  kMember,         // items[0].text
  kSubscript,      // items[0][items[1], ...]
  kSlice,          // items[0]:items[1]:items[2], in a subscript, with None for what is left out
  kCall,           // items[0](items[1], ...)
  kKeyword,        // text=items[0], among a call's arguments
  kComprehension,  // [items[0] for text in items[1]]
  kList,
  kTuple,
  kSet,
  kDict,  // {items[0]: items[1], ...}
};

struct Expression {
  Form form = Form::kName;
  size_t offset = 0;
  std::string text;
  std::vector<Expression> items;
  bool bytes = false;  // Whether a string has the prefix b.

  bool IsName(std::string_view name) const { return form == Form::kName && text == name; }

  bool IsMember(std::string_view owner, std::string_view name) const {
    return form == Form::kMember && text == name && items[0].IsName(owner);
  }

  bool IsCallOf(std::string_view name) const {
    return form == Form::kCall && items[0].IsName(name);
  }
  // Offsets make no difference.
  bool operator==(const Expression& other) const {
    return form == other.form && text == other.text && items == other.items && bytes == other.bytes;
  }
};

struct Parameter {
  std::string name;
  size_t offset = 0;
  std::optional<Expression> annotation;
  bool keyword_only = false;
  std::optional<Expression> default_value;
};

struct Definition;

// `a = b = c` is held as `a = c` and `b = a`; `a += b` as `a = a += b`; and `with a, b:` as one
// block inside another.
struct Statement {
  enum class Kind {
    kSimple,      // target: annotation = value, with some parts left out
    kDefinition,  // definition[0]
    kWith,        // with value: block
    kDelete,      // del target
    kFor,         // for target in value: block
    kIf,          // if value: block, and else: otherwise
  };

  Kind kind = Kind::kSimple;
  size_t offset = 0;
  std::optional<Expression> target;
  std::optional<Expression> annotation;
  std::optional<Expression> value;
  std::vector<Definition> definition;
  std::vector<Statement> block;
  std::vector<Statement> otherwise;
  std::string
      origin;  // Where calls of submodules are inlined, the path of the one that it is from.
};

// The variable that a `return` assigns to, where that is not the last line of its function.
inline constexpr std::string_view kReturned = "return";

// A function, which ends with a return statement on every path. One that is in a `with` or an `if`
// is held as an assignment to kReturned.
struct Definition {
  std::string name;
  size_t offset = 0;
  std::vector<Parameter> parameters;
  std::optional<Expression> annotation;
  std::vector<Statement> body;
  Expression result;
};

// PyTorch prints a graph's regions as classes within a class.
struct Class {
  std::string name;
  std::string base;  // In torch.nn: "Module" or "Sequential".
  size_t offset = 0;
  std::vector<Definition> methods;
  std::vector<Class> classes;
};

}  // namespace gconv::readable
