// torch.save writes a zip file with ROOT/data.pkl, and ROOT/data/KEY for each storage. Before
// PyTorch 1.6 it wrote five pickles in a row: a magic number, a version, facts about the machine,
// the object, and its storages' keys. Each storage follows, as a 64-bit count and that many
// elements.

#include <algorithm>
#include <map>
#include <string>

#include "base/error.h"
#include "base/text.h"
#include "converters/state_dict/pickled_state.h"
#include "converters/state_dict/state_dict.h"
#include "files/zip.h"

namespace gconv::state_dict {
namespace {

// The pickled magic number, which follows the protocol and perhaps a frame's length.
constexpr std::string_view kLegacyMagic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.";
constexpr int64_t kLegacyVersion = 1001;
constexpr int kLegacyPickleCount = 5;

bool IsLegacy(const Storage& file) {
  const Storage start = Prefix(file, 32);
  const std::string_view text = AsText(start.bytes());
  return text.starts_with('\x80') && text.find(kLegacyMagic) != text.npos;
}

bool IsMainPickle(std::string_view name) {
  return name.substr(name.find('/') + 1) == "data.pkl";
}

[[noreturn]] void RefuseByteOrder() {
  Fail(ErrorCode::kUnsupported, "it was written on a big-endian machine");
}

ir::Module ReadZip(const Storage& file) {
  const Zip zip(file);
  std::string root;
  for (const auto& [name, entry] : zip.entries()) {
    if (IsMainPickle(name)) {
      root = name.substr(0, name.find('/') + 1);
    }
  }
  if (zip.entries().contains(root + "constants.pkl")) {
    Fail(
        ErrorCode::kBadFile,
        "it is a TorchScript archive, which only PyTorch runs. Use gconv.save or torch.export.save "
        "on the original model, or save the state_dict() of torch.jit.load's result.");
  }
  if (zip.entries().contains(root + "byteorder") &&
      AsText(zip.Open(root + "byteorder").bytes()) != "little") {
    RefuseByteOrder();
  }
  const Storage data = zip.Open(root + "data.pkl");
  std::string_view input = AsText(data.bytes());
  return ReadPickledState(Pickle(input), [&](std::string_view key) {
    return zip.Open(Format("{}data/{}", root, key));
  });
}

void CheckLegacyHeader(std::string_view& input) {
  const Pickle magic(input);
  if (const int64_t version = Pickle(input).root().Integer(); version != kLegacyVersion) {
    Fail(ErrorCode::kUnsupported, "it is of version {}, which gconv does not know", version);
  }
  const Pickle machine(input);
  const std::vector<const Object*>& facts = machine.root().items;
  for (size_t i = 0; i + 1 < facts.size(); i += 2) {
    if (facts[i]->text == "little_endian" && facts[i + 1]->Integer() == 0) {
      RefuseByteOrder();
    }
  }
}

// A start of the file that holds its pickles, unless they are damaged. Only reading them tells
// their length.
Storage LegacyPickles(const Storage& file) {
  for (size_t size = kChunkSize; size < file.size(); size *= 4) {
    Storage start = Prefix(file, size);
    std::string_view input = AsText(start.bytes());
    try {
      for (int i = 0; i < kLegacyPickleCount; ++i) {
        const Pickle skipped(input);
      }
      return start;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kBadFile) {
        return start;
      }
    }
  }
  return file;
}

// `rest` is what follows the pickles.
std::map<std::string_view, Storage> ReadLegacyStorages(const Storage& rest, const Pickle& main,
                                                       const Pickle& keys) {
  std::map<std::string_view, StorageReference> references;
  for (const Object& object : main.objects()) {
    if (IsStorage(object)) {
      const StorageReference reference(object);
      references.emplace(reference.key, reference);
    }
  }
  std::map<std::string_view, Storage> storages;
  size_t offset = 0;
  for (const Object* key : keys.root().Sequence()) {
    const auto found = references.find(key->Text());
    if (found == references.end()) {
      Fail(ErrorCode::kBadFile, "no tensor has the storage {}", Quote(key->text));
    }
    int64_t count = 0;
    const size_t size = ByteCount(found->second.dtype, found->second.count);
    if (sizeof count + size > rest.size() - offset) {
      Fail(ErrorCode::kBadFile,
           "the storage {} needs {} bytes, and {} are left. Was a download cut short?",
           Quote(key->text), sizeof count + size, rest.size() - offset);
    }
    rest.Read(offset, std::as_writable_bytes(std::span(&count, 1)));
    if (count != found->second.count) {
      Fail(ErrorCode::kBadFile, "the storage {} should have {} elements, but has {}",
           Quote(key->text), found->second.count, count);
    }
    storages[key->text] = rest.Slice(offset + sizeof count, size);
    offset += sizeof count + size;
  }
  return storages;
}

ir::Module ReadLegacy(const Storage& file) {
  const Storage pickles = LegacyPickles(file);
  std::string_view input = AsText(pickles.bytes());
  CheckLegacyHeader(input);
  const Pickle main(input);
  const Pickle keys(input);
  const size_t end = pickles.size() - input.size();
  const std::map<std::string_view, Storage> storages =
      ReadLegacyStorages(file.Slice(end, file.size() - end), main, keys);
  return ReadPickledState(main, [&](std::string_view key) {
    if (!storages.contains(key)) {
      Fail(ErrorCode::kBadFile, "the file lacks the storage {}", Quote(key));
    }
    return storages.at(key);
  });
}

}  // namespace

bool RecognizesTorchFile(const Storage& file) {
  const std::optional<std::string> first = FirstEntryName(file);
  if (!first) {
    return IsLegacy(file);
  }
  try {
    const Zip zip(file);
    return std::ranges::any_of(zip.entries(),
                               [](auto& entry) { return IsMainPickle(entry.first); });
  } catch (const Error&) {
    return IsMainPickle(*first);
  }
}

ir::Module ReadTorchFile(const Storage& file, const std::filesystem::path& /*path*/) {
  return IsLegacy(file) ? ReadLegacy(file) : ReadZip(file);
}

}  // namespace gconv::state_dict
