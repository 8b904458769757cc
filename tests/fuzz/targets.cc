#include "tests/fuzz/targets.h"

#include <algorithm>
#include <array>
#include <stdexcept>
#include <vector>

#include "api/formats.h"
#include "archive/archive.h"
#include "archive/distributed.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "converters/numpy/numpy.h"
#include "converters/onnx/onnx.h"
#include "converters/pt2/pt2.h"
#include "converters/readable/readable.h"
#include "converters/safetensors/safetensors.h"
#include "converters/state_dict/state_dict.h"
#include "ir/verify.h"
#include "tests/fuzz/round_trips.h"
#include "tests/fuzz/seal.h"
#include "tests/support/files.h"

namespace gconv::fuzz {
namespace {

using Path = std::filesystem::path;

// A compressed storage or an expanded view may rightly be far larger than its file.
constexpr size_t kLargestTouched = size_t{4} << 20;

// A block of just this size, so that the sanitizer sees a read of one byte too many. Every file is
// shown to every format's recognizer.
Storage AsFile(std::string_view text) {
  const auto block = std::make_shared<const std::vector<char>>(text.begin(), text.end());
  const Bytes bytes = std::as_bytes(std::span(*block));
  for (const auto recognizes :
       {archive::Recognizes, readable::Recognizes, safetensors::Recognizes}) {
    recognizes(bytes);
  }
  for (const auto recognizes : {onnx::Recognizes, pt2::Recognizes, state_dict::RecognizesIndex,
                                state_dict::RecognizesTorchFile}) {
    recognizes({bytes, block});
  }
  return {bytes, block};
}

bool IsSmall(const ir::State& state) {
  const auto fits = [](size_t bytes) { return bytes <= kLargestTouched; };
  size_t total = 0;
  for (const Storage& storage : state.storages) {
    total += std::min(storage.size(), kLargestTouched + 1);
  }
  return fits(total) && std::ranges::all_of(state.tensors, [&](const ir::Tensor& tensor) {
           return fits(ElementCount(tensor.sizes) * sizeof(double));
         });
}

ir::Module ReadArchive(std::string_view input, const Path& path) {
  archive::Archive archive = archive::Open(archive::LocalSource(AsFile(SealArchive(input)), path));
  if (IsSmall(archive.module.state)) {
    archive::Verify(archive);
  }
  return std::move(archive.module);
}

ir::Module ReadPython(std::string_view input, const Path& /*path*/) {
  static const test::ScratchFolder folder;
  const auto [code, weights] = SplitFirstPart(input);
  std::filesystem::remove(folder / kWeightsName);  // Truncating would force a write to disk.
  test::WriteText(folder / kWeightsName, SealSafetensors(weights));
  const Path path = folder / "model.py";
  return FormatByExtension(path).read(AsFile(code), path);
}

ir::Module ReadOnnx(std::string_view input, const Path& path) {
  return onnx::Read(AsFile(input), path);
}

// It takes the inputs of three other targets. Edits to code change a graph most readily.
ir::Module ReadAndConvert(std::string_view input, const Path& path) {
  const auto read = archive::Recognizes(AsBytes(input))    ? ReadArchive
                    : readable::Recognizes(AsBytes(input)) ? ReadPython
                                                           : ReadOnnx;
  ir::Module module = read(input, path);
  if (IsSmall(module.state)) {
    RoundTripModule(module);
  }
  return module;
}

// For a parser of less than a module.
template <void (*kCheck)(std::string_view)>
ir::Module ReadPart(std::string_view input, const Path& /*path*/) {
  kCheck(input);
  return {};
}

ir::Module ReadNumpy(std::string_view input, const Path& /*path*/) {
  std::vector<NamedArray> arrays =
      numpy::RecognizesNpy(AsBytes(input))
          ? std::vector<NamedArray>{{"x", numpy::ReadNpy(AsFile(input))}}
          : numpy::ReadNpz(AsFile(SealZip(input)));
  ir::Module module;
  for (NamedArray& named : arrays) {
    const std::string name = Format("{}", module.state.entries.size());
    module.state.entries.Add({name, ir::AddTensor(module.state, std::move(named.array))});
  }
  return module;
}

constexpr auto kTargets = std::to_array<Target>({
    {"chunk", ReadPart<RoundTripChunk>},
    {"convert", ReadAndConvert},
    {"distributed",
     [](std::string_view input, const Path& path) {
       return archive::JoinShards(archive::LocalSource(AsFile(SealArchive(input)), path));
     }},
    {"formula", ReadPart<RoundTripFormula>},
    {"gmod", ReadArchive},
    {"numpy", ReadNumpy},
    {"onnx", ReadOnnx},
    {"pt2", [](std::string_view input,
               const Path& path) { return pt2::Read(AsFile(SealZip(input)), path); }},
    {"python", ReadPython},
    {"safetensors",
     [](std::string_view input, const Path& path) {
       return state_dict::ReadSafetensors(AsFile(SealSafetensors(input)), path);
     }},
    {"shards", [](std::string_view input,
                  const Path& path) { return state_dict::ReadShards(AsFile(input), path); }},
    {"torch",
     [](std::string_view input, const Path& path) {
       return state_dict::ReadTorchFile(AsFile(SealZip(input)), path);
     }},
});

void TouchTensors(const ir::State& state) {
  for (size_t i = 0; i < state.tensors.size(); ++i) {
    const auto id = static_cast<ir::TensorId>(i);
    const ir::Tensor& tensor = state.tensors[id];
    const int64_t count = ElementCount(tensor.sizes);
    if (!tensor.storage || state.storages[*tensor.storage].size() > kLargestTouched ||
        std::cmp_greater(count, kLargestTouched / sizeof(double))) {
      continue;
    }
    const Array array = ToArray(state, id);
    Hash(array.data.bytes());
    if (array.dtype == DType::kString) {
      UnpackStrings(array.data.bytes(), count);
    }
  }
}

void RequireVerified(const ir::Module& module) {
  try {
    ir::Verify(module);
  } catch (const Error& error) {
    throw std::logic_error(Format("the reader gave an unsound module: {}", error.what()));
  }
}

void RequirePlainText(std::string_view message) {
  const auto is_control = [](char byte) {
    return byte != '\n' && (static_cast<uint8_t>(byte) < ' ' || byte == '\x7f');
  };
  if (!IsUtf8(message) || std::ranges::any_of(message, is_control)) {
    throw std::logic_error(Format("the message is not plain text: {}", Escape(message)));
  }
}

}  // namespace

std::span<const Target> Targets() {
  return kTargets;
}

const Target& FindTarget(std::string_view name) {
  const auto* target = std::ranges::find(kTargets, name, &Target::name);
  if (target == kTargets.end()) {
    Fail(ErrorCode::kInvalidInput, "there is no target {}", Quote(name));
  }
  return *target;
}

std::optional<std::string> Exercise(const Target& target, std::string_view input,
                                    const Path& folder) {
  try {
    const ir::Module module = target.read(input, folder / "input");
    RequireVerified(module);
    TouchTensors(module.state);
    return std::nullopt;
  } catch (const Error& error) {
    RequirePlainText(error.what());
    return error.what();
  }
}

}  // namespace gconv::fuzz
