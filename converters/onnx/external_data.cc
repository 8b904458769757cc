#include "converters/onnx/external_data.h"

#include <charconv>
#include <optional>
#include <system_error>

#include "base/error.h"
#include "base/text.h"
#include "files/foreign_files.h"
#include "files/input_file.h"
#include "files/side_files.h"

namespace gconv::onnx {
namespace {

namespace fs = std::filesystem;

std::optional<std::string> FindEntry(const ir::Properties& place, std::string_view key) {
  std::optional<std::string> last;
  for (const auto& [name, value] : place) {
    if (name == key) {
      last = value;
    }
  }
  return last;
}

std::optional<uint64_t> FindNumber(const ir::Properties& place, std::string_view key,
                                   std::string_view subject) {
  const std::optional<std::string> text = FindEntry(place, key);
  if (!text) {
    return std::nullopt;
  }
  int64_t number = 0;
  const char* const end = text->data() + text->size();
  const auto [stop, error] = std::from_chars(text->data(), end, number);
  if (error != std::errc() || stop != end || number < 0) {
    Fail(ErrorCode::kBadFile, "{} has the external {} {}, which is not a count of bytes", subject,
         key, Quote(*text));
  }
  return number;
}

}  // namespace

Storage ExternalData::Load(const ir::Properties& place, uint64_t size, std::string_view subject) {
  const uint64_t offset = FindNumber(place, "offset", subject).value_or(0);
  if (const uint64_t length = FindNumber(place, "length", subject).value_or(size); length != size) {
    Fail(ErrorCode::kBadFile, "{} needs {} bytes, but its external length is {}", subject, size,
         length);
  }
  const std::string location = FindEntry(place, "location").value_or("");
  const Storage& file = Open(location, subject);
  if (offset + size > file.size()) {
    if (AsText(Prefix(file, kGitLfsMark.size()).bytes()) == kGitLfsMark) {
      WithContext(Escape(location), [&] { RefuseForeignFile(file); });
    }
    Fail(ErrorCode::kBadFile,
         "{} needs bytes {}..{} of {}, which has {}. Was the download cut short?", subject, offset,
         offset + size, Escape(location), file.size());
  }
  return file.Slice(offset, size);
}

const Storage& ExternalData::Open(const std::string& location, std::string_view subject) {
  // Following a path's links takes longer than all else about a tensor.
  if (!by_location_.contains(location)) {
    const fs::path path = Resolve(location, subject);
    if (!by_path_.contains(path)) {
      by_path_.emplace(path, WithContext(subject, [&] { return OpenFile(path); }));
    }
    by_location_.emplace(location, by_path_.at(path));
  }
  return by_location_.at(location);
}

fs::path ExternalData::Resolve(const std::string& location, std::string_view subject) const {
  try {
    if (model_.empty()) {
      Fail(ErrorCode::kBadFile, "but only a model's tensors may be external");
    }
    return LocateSideFile(model_, location);
  } catch (const Error& error) {
    Fail(error.code(), "{} has its data in {}, {}", subject, Quote(location), error.what());
  }
}

}  // namespace gconv::onnx
