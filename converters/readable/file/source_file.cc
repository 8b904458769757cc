#include "converters/readable/file/source_file.h"

#include <algorithm>
#include <array>

#include "converters/readable/file/digest.h"
#include "converters/readable/syntax/source_error.h"

namespace gconv::readable {
namespace {

constexpr std::array kSettings = {kFormatSetting, kWeightsSetting, kCompileSetting,
                                  kMetadataSetting};

constexpr auto kKnownModules =
    std::to_array<std::string_view>({"__future__", "math", "operator", "torch", "typing"});

// The name of a statement that is parsed, or "" for any other.
std::string_view ParsedName(Tokens statement) {
  const std::string_view first = statement[0].text;
  if ((first == "class" && statement[1].text == kModelClass) ||
      (first == kModelClass && statement[1].text == "=")) {
    return kModelClass;
  }
  return std::ranges::count(kSettings, first) > 0 ? first : "";
}

// The start of a statement, with no spaces and one kind of quotes.
std::string FirstLine(Tokens statement) {
  std::string text;
  for (size_t i = 0; statement[i].kind != TokenKind::kNewline; ++i) {
    text += statement[i].text;
  }
  std::ranges::replace(text, '\'', '"');
  return text;
}

// Whether it runs only when the file is a script, and so is no part of the model.
bool IsScript(Tokens statement) {
  return statement[0].text == "if" && FirstLine(statement).starts_with("if__name__==\"__main__\":");
}

// Whether it is an import that leaves each name that gconv knows with its usual meaning.
bool IsKnownImport(Tokens statement) {
  if (std::ranges::count(statement, ";", &Token::text) > 0) {
    return false;
  }
  const std::string_view first = statement[0].text;
  const bool several = first == "import" && std::ranges::count(statement, ",", &Token::text) > 0;
  return first == "import" || first == "from"
             ? !several && std::ranges::count(kKnownModules, statement[1].text) > 0
             : FirstLine(statement) == "aten=torch.ops.aten";
}

std::string EntryOf(Tokens statement) {
  const std::string_view name = ParsedName(statement);
  return name.empty() ? Digest(statement) : std::string(name);
}

}  // namespace

SourceFile::SourceFile(std::string_view text)
    : end_(text.size()), tokens_(Tokenize(text)), statements_(SplitStatements(tokens_)) {
  if (const std::optional<Tokens> model = Find(kModelClass)) {
    model_offset_ = model->front().offset;
  }
}

std::vector<Tokens> SourceFile::Classes() const {
  std::vector<Tokens> classes;
  std::ranges::copy_if(statements_, std::back_inserter(classes), [&](Tokens statement) {
    return statement[0].text == "class" && statement[0].offset <= model_offset_;
  });
  return classes;
}

bool SourceFile::IsListed(Tokens statement) const {
  const bool is_submodule = statement[0].text == "class" && statement[0].offset < model_offset_;
  return ParsedName(statement) != kCompileSetting && !IsScript(statement) && !is_submodule;
}

std::optional<Tokens> SourceFile::Find(std::string_view name) const {
  const auto found = std::ranges::find(statements_.rbegin(), statements_.rend(), name, ParsedName);
  return found == statements_.rend() ? std::nullopt : std::optional(*found);
}

Tokens SourceFile::Get(std::string_view name) const {
  const std::optional<Tokens> found = Find(name);
  if (!found) {
    FailAt(end_, "the file ends with no {}. Is it cut short?", name);
  }
  return *found;
}

std::vector<std::string> SourceFile::Entries() const {
  std::vector<std::string> entries;
  for (const Tokens statement : statements_) {
    if (IsListed(statement)) {
      entries.push_back(EntryOf(statement));
    }
  }
  return entries;
}

void SourceFile::Check(const std::vector<std::string>& expected) const {
  if (expected.empty()) {
    Fail(ErrorCode::kBadFile, "the weights file lacks the metadata that gconv wrote in it");
  }
  auto wanted = expected.begin();
  for (const Tokens statement : statements_) {
    if (wanted != expected.end() && EntryOf(statement) == *wanted) {
      ++wanted;
    } else if (IsListed(statement) && !IsKnownImport(statement)) {
      FailAt(statement[0].offset,
             "this statement is not as gconv wrote it, and the change would be lost. Only the "
             "model's classes may be edited");
    }
  }
  if (wanted != expected.end()) {
    FailAt(statements_.back().back().offset,
           "support code is missing here. Is the file cut short?");
  }
}

Tokens SourceFile::SoleDefinition() const {
  std::optional<Tokens> found;
  for (const Tokens statement : statements_) {
    const bool defines = statement[0].text == "class" || statement[0].text == "def";
    if (defines && !found) {
      found = statement;
    } else if (!IsKnownImport(statement) && !IsScript(statement) &&
               !FirstLine(statement).starts_with("torch.fx._symbolic_trace.wrap(")) {
      FailAt(statement[0].offset,
             "a file that gconv did not write may hold only imports and one `forward`, by itself "
             "or in a class");
    }
  }
  if (!found) {
    FailAt(end_, "the file ends with no {} and no `forward`. Is it cut short?", kFormatSetting);
  }
  return *found;
}

}  // namespace gconv::readable
