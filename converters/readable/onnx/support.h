#pragma once

#include <cstddef>
#include <set>
#include <string>
#include <string_view>

#include "converters/readable/file/support_code.h"
#include "ir/graph.h"

// Chooses the support code of an ONNX model from the files in the folder `support`.

namespace gconv::readable::onnx {

inline constexpr int64_t kNewestOpset = 27;  // As in support/core.py.

// The file that has `load`, by its position after the core.
enum class Loader { kFlat, kTree };

// Fills in the imports and the support code: the loader, the core, the helpers that there are of
// the names in `operators`, and all that those need.
void AddSupport(const Names& operators, Loader loader, Sections& sections);

// Whether the support code may have a use of its own for this name of a class.
bool IsSupportName(std::string_view word);

// What the helper of one of ONNX's operators is called, if it has one.
std::string HelperName(const ir::OpName& op);

// What a helper's text shows that it may accept. It raises for anything else.
struct Helper {
  size_t most_inputs = 0;
  std::set<std::string_view> keywords;
  std::set<std::string_view> strings;  // The literals in it, and in all that it needs.
};

// Null if there is none.
const Helper* FindHelper(std::string_view name);

}  // namespace gconv::readable::onnx
