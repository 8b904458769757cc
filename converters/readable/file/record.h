#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/notes.h"

namespace gconv::readable {

// What the code leaves out about one part of a model: named strings of any bytes, in order. It is
// stored in the weights file's metadata, as text like `name='/fc/Gemm' doc='The head.'`.
class Record {
 public:
  // Throws SourceError.
  static Record Parse(std::string_view text);
  std::string Text() const;

  Record& Add(std::string_view field, std::string_view value);
  Record& AddUnlessEmpty(std::string_view field, std::string_view value);
  Record& AddPairs(std::string_view field, const ir::Properties& pairs);
  Record& AddNotes(const ir::Notes& notes);

  // The first value of `field`, or "".
  std::string Get(std::string_view field) const;
  std::optional<int64_t> GetNumber(std::string_view field) const;
  std::vector<std::string> GetAll(std::string_view field) const;
  ir::Properties GetPairs(std::string_view field) const;
  ir::Notes GetNotes() const;

 private:
  ir::Properties fields_;
};

}  // namespace gconv::readable
