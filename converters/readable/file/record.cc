#include "converters/readable/file/record.h"

#include <algorithm>
#include <charconv>

#include "base/text.h"
#include "converters/readable/syntax/lexer.h"
#include "converters/readable/syntax/literals.h"
#include "converters/readable/syntax/source_error.h"

namespace gconv::readable {

Record Record::Parse(std::string_view text) {
  const std::vector<Token> tokens = Tokenize(text);
  Record record;
  for (size_t i = 0; tokens[i].kind != TokenKind::kEnd; i += 3) {
    if (tokens[i].kind == TokenKind::kNewline && tokens[i + 1].kind == TokenKind::kEnd) {
      break;
    }
    if (tokens[i].kind != TokenKind::kName || tokens[i + 1].text != "=" ||
        tokens[i + 2].kind != TokenKind::kString) {
      FailAt(tokens[i].offset, "expected a field such as name=\"text\"");
    }
    record.Add(tokens[i].text, StringValue(tokens[i + 2]));
  }
  return record;
}

std::string Record::Text() const {
  std::vector<std::string> fields;
  fields.reserve(fields_.size());
  for (const auto& [field, value] : fields_) {
    fields.push_back(Format("{}={}", field, StringLiteral(value, '\'')));
  }
  return Join(fields, " ");
}

Record& Record::Add(std::string_view field, std::string_view value) {
  fields_.emplace_back(field, value);
  return *this;
}

Record& Record::AddUnlessEmpty(std::string_view field, std::string_view value) {
  return value.empty() ? *this : Add(field, value);
}

Record& Record::AddPairs(std::string_view field, const ir::Properties& pairs) {
  for (const auto& [key, value] : pairs) {
    Add(field, key).Add(field, value);
  }
  return *this;
}

Record& Record::AddNotes(const ir::Notes& notes) {
  return AddUnlessEmpty("doc", notes.doc)
      .AddPairs("metadata", notes.metadata)
      .AddUnlessEmpty("onnx", notes.onnx_residue);
}

std::string Record::Get(std::string_view field) const {
  const auto found = std::ranges::find(fields_, field, &ir::Properties::value_type::first);
  return found == fields_.end() ? "" : found->second;
}

std::optional<int64_t> Record::GetNumber(std::string_view field) const {
  const std::string text = Get(field);
  int64_t number = 0;
  const auto result = std::from_chars(text.data(), text.data() + text.size(), number);
  return result.ec == std::errc() ? std::optional(number) : std::nullopt;
}

std::vector<std::string> Record::GetAll(std::string_view field) const {
  std::vector<std::string> values;
  for (const auto& [name, value] : fields_) {
    if (name == field) {
      values.push_back(value);
    }
  }
  return values;
}

ir::Properties Record::GetPairs(std::string_view field) const {
  const std::vector<std::string> values = GetAll(field);
  ir::Properties pairs;
  for (size_t i = 0; i + 1 < values.size(); i += 2) {
    pairs.emplace_back(values[i], values[i + 1]);
  }
  return pairs;
}

ir::Notes Record::GetNotes() const {
  return {.doc = Get("doc"), .metadata = GetPairs("metadata"), .onnx_residue = Get("onnx")};
}

}  // namespace gconv::readable
