#include "converters/pt2/pt2.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"
#include "converters/pt2/archive.h"
#include "converters/pt2/program.h"
#include "converters/pt2/state.h"
#include "files/zip.h"
#include "ir/verify.h"

namespace gconv::pt2 {
namespace {

// What only a .pt2 archive has in its root folder. The zip files of torch.save and of TorchScript
// have data.pkl, and numbered files directly within data/.
constexpr auto kLandmarks = std::to_array<std::string_view>(
    {"archive_format", "models/", "data/weights/", "data/constants/", "data/aotinductor/"});

bool IsLandmark(std::string_view name) {
  name.remove_prefix(name.find('/') + 1);
  return std::ranges::any_of(kLandmarks, [&](auto landmark) { return name.starts_with(landmark); });
}

}  // namespace

bool Recognizes(const Storage& file) {
  const std::optional<std::string> first = FirstEntryName(file);
  if (!first || IsLandmark(*first)) {
    return first.has_value();
  }
  try {
    const Zip zip(file);
    return std::ranges::any_of(zip.entries(), [](auto& entry) { return IsLandmark(entry.first); });
  } catch (const Error&) {
    return false;
  }
}

ir::Module Read(const Storage& file, const std::filesystem::path& /*path*/) {
  const Archive archive(file);
  const std::string name = Format("models/{}.json", archive.model_name());
  const Storage text = archive.Open(name);
  const Json program =
      WithContext(Escape(name), [&] { return ParseProgram(AsText(text.bytes())); });
  ir::Module module;
  module.state = ReadState(archive, program);
  module.functions.push_back(ReadProgram(program, module.state));
  if (const Json* version = program.Find("torch_version")) {
    module.producers.emplace_back("torch", version->String());
  }
  ir::Verify(module);
  return module;
}

ir::Function ImportProgram(std::string_view program, const ir::State& state) {
  return ReadProgram(ParseProgram(program), state);
}

}  // namespace gconv::pt2
