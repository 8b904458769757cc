#include "converters/readable/file/support_code.h"

#include <utility>

#include "base/format.h"
#include "converters/readable/syntax/parser.h"

namespace gconv::readable {
namespace {

Names MentionsIn(Tokens tokens) {
  Names names;
  for (size_t i = 0; i + 1 < tokens.size(); ++i) {
    const std::string_view before = i > 0 ? tokens[i - 1].text : "";
    const bool keyword = tokens[i + 1].text == "=" && (before == "(" || before == ",");
    if (tokens[i].kind == TokenKind::kName && before != "." && !keyword &&
        !names.contains(tokens[i].text)) {
      names.emplace(tokens[i].text);
    }
  }
  return names;
}

}  // namespace

std::vector<SupportDefinition> SplitDefinitions(std::span<const EmbeddedFile> files) {
  std::vector<SupportDefinition> definitions;
  for (const EmbeddedFile& file : files) {
    const std::vector<Token> tokens = Tokenize(file.text);
    const Token* start = nullptr;
    for (const Tokens statement : SplitStatements(tokens)) {
      const std::string_view word = statement[0].text;
      start = start != nullptr ? start : statement.data();
      if (word == "@") {
        continue;
      }
      Tokens whole(std::exchange(start, nullptr), &statement.back() + 1);
      while (whole.back().kind == TokenKind::kDedent) {
        whole = whole.first(whole.size() - 1);
      }
      if (word != "import" && word != "from" && word != "if") {
        const size_t length = whole.back().offset - whole[0].offset;
        definitions.push_back({std::string(IsKeyword(word) ? statement[1].text : word),
                               std::string(file.text.substr(whole[0].offset, length)),
                               MentionsIn(whole)});
      }
    }
  }
  return definitions;
}

Names Mentions(std::string_view code) {
  return MentionsIn(Tokenize(code));
}

Names WithNeeds(Names names, std::span<const SupportDefinition> definitions) {
  for (size_t before = 0; before != names.size();) {
    before = names.size();
    for (const SupportDefinition& definition : definitions) {
      if (names.contains(definition.name)) {
        names.insert(definition.needs.begin(), definition.needs.end());
      }
    }
  }
  return names;
}

std::string ImportLines(std::span<const Import> imports, const Names& needed) {
  std::string lines;
  for (const Import& import : imports) {
    const bool leading_gap = import.line.empty() && lines.empty();
    if ((import.name.empty() || needed.contains(import.name)) && !leading_gap) {
      lines += Format("{}\n", import.line);
    }
  }
  return lines;
}

std::string DefinitionsText(std::span<const SupportDefinition> definitions, const Names& needed) {
  std::string text;
  for (const SupportDefinition& definition : definitions) {
    text += needed.contains(definition.name) ? Format("\n\n{}\n", definition.text) : "";
  }
  return text;
}

}  // namespace gconv::readable
