#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "converters/readable/syntax/parser.h"

// A file's top-level statements. A few are parsed. The rest is support code, whose digests are
// stored with the weights, to show that it is as it was written by whichever version of gconv.

namespace gconv::readable {

inline constexpr std::string_view kFormatSetting = "GCONV_FORMAT";
inline constexpr std::string_view kWeightsSetting = "WEIGHTS";
inline constexpr std::string_view kCompileSetting = "COMPILE";
inline constexpr std::string_view kMetadataSetting = "METADATA";
inline constexpr std::string_view kModelClass = "Model";

// Failures throw SourceError.
class SourceFile {
 public:
  // `text` must outlive this.
  explicit SourceFile(std::string_view text);
  SourceFile(const SourceFile&) = delete;
  SourceFile& operator=(const SourceFile&) = delete;

  // One of the statements that are parsed.
  std::optional<Tokens> Find(std::string_view name) const;
  Tokens Get(std::string_view name) const;

  // The classes that come before `Model`, and that itself if it is a class rather than a name for
  // one. They are parsed too.
  std::vector<Tokens> Classes() const;

  // For each statement, its name if it is parsed, and otherwise its digest.
  std::vector<std::string> Entries() const;

  // Throws unless the file has the `expected` entries, and nothing more that could change the
  // model.
  void Check(const std::vector<std::string>& expected) const;

  // The one class or function of a file that gconv did not write.
  Tokens SoleDefinition() const;

 private:
  // Whether Entries has it.
  bool IsListed(Tokens statement) const;

  size_t end_;
  size_t model_offset_ = 0;
  std::vector<Token> tokens_;
  std::vector<Tokens> statements_;
};

}  // namespace gconv::readable
