#include "standin/cubin.h"

#include <cstdint>
#include <cstring>
#include <vector>

#include <elf.h>

#include "standin/setting.h"
#include "standin/violation.h"

namespace gconv::standin {
namespace {

// A kernel's .nv.info section is a list of these.
struct Attribute {
  uint8_t format;
  uint8_t kind;
  uint16_t value;  // For kSizedFormat, how many bytes follow.
};

constexpr uint8_t kSizedFormat = 4;
constexpr uint8_t kArgumentsSizeKind = 0x19;

template <typename T>
T ReadAt(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(value));
  return value;
}

template <typename T>
std::vector<T> ReadAll(const char* bytes, size_t count) {
  std::vector<T> values(count);
  std::memcpy(values.data(), bytes, count * sizeof(T));
  return values;
}

void FindArgumentsSize(const char* begin, const char* end, const std::string& name, Cubin& cubin) {
  while (begin < end) {
    const auto attribute = ReadAt<Attribute>(begin);
    if (attribute.kind == kArgumentsSizeKind) {
      cubin.kernels[name] = attribute.value;
    }
    begin += sizeof(attribute) + (attribute.format == kSizedFormat ? attribute.value : 0);
  }
}

}  // namespace

Cubin ReadCubin(const void* image) {
  const char* file = static_cast<const char*>(image);
  Require(file != nullptr && std::strncmp(file, ELFMAG, SELFMAG) == 0, CUDA_ERROR_INVALID_IMAGE,
          "the image is not a cubin");
  const auto header = ReadAt<Elf64_Ehdr>(file);
  const auto sections = ReadAll<Elf64_Shdr>(file + header.e_shoff, header.e_shnum);
  const auto contents = [&](size_t section) { return file + sections.at(section).sh_offset; };

  // Version 8 of the format came with CUDA 13, and in 12 is only for sm_100 and later.
  const bool is_newer = header.e_ident[EI_ABIVERSION] >= 8;
  Cubin cubin = {.architecture = static_cast<int>(header.e_flags >> (is_newer ? 8 : 0) & 0xff)};
  Require(!is_newer || cubin.architecture >= 100 || DriverVersion() >= 13000,
          CUDA_ERROR_INVALID_IMAGE, "the cubin is for a later driver");
  for (const Elf64_Shdr& section : sections) {
    constexpr std::string_view kInfo = ".nv.info.";
    const std::string name = contents(header.e_shstrndx) + section.sh_name;
    const char* begin = file + section.sh_offset;
    if (name.starts_with(kInfo)) {
      FindArgumentsSize(begin, begin + section.sh_size, name.substr(kInfo.size()), cubin);
    } else if (section.sh_type == SHT_SYMTAB) {
      for (const auto& symbol : ReadAll<Elf64_Sym>(begin, section.sh_size / sizeof(Elf64_Sym))) {
        if (contents(section.sh_link) + symbol.st_name == kSourceSymbol) {
          cubin.source = contents(symbol.st_shndx) + symbol.st_value;
        }
      }
    }
  }
  Require(!cubin.source.empty(), CUDA_ERROR_INVALID_IMAGE,
          "the cubin has no source, so it was not compiled through the stand-in for NVRTC");
  return cubin;
}

}  // namespace gconv::standin
