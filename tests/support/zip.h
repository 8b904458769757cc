#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "files/crc32.h"

namespace gconv::test {

struct ZipOptions {
  bool zip64 = false;
  uint16_t method = 0;
  std::string comment;
};

inline std::string LittleEndian(uint64_t number, size_t width) {
  return {reinterpret_cast<const char*>(&number), width};
}

inline std::string Zeros(size_t count) {
  return std::string(count, '\0');
}

// Like torch, it leaves the sizes in the local headers at zero.
inline std::string MakeZip(const std::vector<std::pair<std::string, std::string>>& entries,
                           const ZipOptions& options = {}) {
  const auto short_field = [&](uint64_t number, size_t width) {
    return LittleEndian(options.zip64 ? ~uint64_t{0} : number, width);
  };
  std::string file;
  std::string directory;
  for (const auto& [name, content] : entries) {
    std::string extra = "FB" + LittleEndian(3, 2) + "ZZZ";
    if (options.zip64) {
      extra += LittleEndian(1, 2) + LittleEndian(24, 2) + LittleEndian(content.size(), 8) +
               LittleEndian(content.size(), 8) + LittleEndian(file.size(), 8);
    }
    directory += "PK\1\2" + Zeros(6) + LittleEndian(options.method, 2) + Zeros(4);
    directory += LittleEndian(Crc32(AsBytes(content)), 4) + short_field(content.size(), 4);
    directory += short_field(content.size(), 4) + LittleEndian(name.size(), 2);
    directory += LittleEndian(extra.size(), 2) + Zeros(10) + short_field(file.size(), 4);
    directory += name + extra;
    file += "PK\3\4" + Zeros(22) + LittleEndian(name.size(), 2) + LittleEndian(4, 2);
    file += name + Zeros(4);
    file += content;
  }
  const size_t start = file.size();
  file += directory;
  if (options.zip64) {
    const size_t end = file.size();
    file += "PK\6\6" + Zeros(28) + LittleEndian(entries.size(), 8) +
            LittleEndian(directory.size(), 8) + LittleEndian(start, 8);
    file += "PK\6\7" + Zeros(4) + LittleEndian(end, 8) + LittleEndian(1, 4);
  }
  return file + "PK\5\6" + Zeros(6) + short_field(entries.size(), 2) +
         short_field(directory.size(), 4) + short_field(start, 4) +
         LittleEndian(options.comment.size(), 2) + options.comment;
}

}  // namespace gconv::test
