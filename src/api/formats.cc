#include "api/formats.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "archive/archive.h"
#include "archive/distributed.h"
#include "base/error.h"
#include "base/ranges.h"
#include "base/text.h"
#include "converters/onnx/onnx.h"
#include "converters/pt2/pt2.h"
#include "converters/readable/readable.h"
#include "converters/safetensors/safetensors.h"
#include "converters/state_dict/state_dict.h"
#include "files/foreign_files.h"
#include "ir/methods.h"
#include "ir/trim.h"
#include "lower/infer_types.h"
#include "lower/lower.h"
#include "type_inference/type_inference.h"

namespace gconv {
namespace {

using Path = std::filesystem::path;

std::string LowerCase(std::string text) {
  for (char& letter : text) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return text;
}

bool ReturnsConstants(const ir::Function& function) {
  if (!function.signature) {
    return false;
  }
  const ir::Datum& result = function.signature->result;
  const auto* collection = result.As<ir::Collection>();
  return collection != nullptr ? !collection->items.empty() : !result.Is<ir::None>();
}

void WriteOnnx(const ir::Module& module, const Path& path, const WriteOptions& options) {
  if (lower::NeedsLowering(module)) {
    const std::vector<std::string> methods = ir::MethodNames(module);
    if (methods.size() > 1) {
      options.on_loss(Format("{} beside {}, unless --method chooses one",
                             Join(std::span(methods).subspan(1), ", "), methods[0]));
    }
    ir::Module main = ir::WithFunctions(module, ir::VariantsOf(module, methods[0]));
    main = ir::WithFunctions(main, ir::InEvalMode(main));
    if (lower::DifferInArguments(main)) {
      options.on_loss(
          Format("the variants of {} for other arguments than its first's", methods[0]));
    }
    const int64_t opset = options.opset != 0 ? options.opset : lower::kDefaultOpset;
    const ir::Module lowered = lower::LowerVariants(main, {opset}).module;
    if (lowered.main()->body().results.empty() && ReturnsConstants(*main.main())) {
      Fail(ErrorCode::kUnsupported, "the model returns only constants, and ONNX needs an output");
    }
    onnx::Write(lowered, path, options.on_loss);
    return;
  }
  if (options.opset != 0 && module.main() != nullptr &&
      OpsetVersion(*module.main(), ir::kOnnxDomain) != options.opset) {
    Fail(ErrorCode::kUnsupported, "gconv keeps an ONNX model's opset, and cannot change it");
  }
  onnx::Write(module, path, options.on_loss);
}

void Annotate(ir::Module& module) {
  lower::NeedsLowering(module) ? lower::InferTypes(module) : type_inference::InferOnnxTypes(module);
}

template <bool (*kRecognizes)(Bytes)>
bool ByStart(const Storage& file) {
  return kRecognizes(Prefix(file, kRecognizableStart).bytes());
}

// PyTorch writes all of a storage for a slice of it, and the rest is no part of the model.
template <ir::Module (*kRead)(const Storage&, const Path&)>
ir::Module Trimmed(const Storage& file, const Path& path) {
  ir::Module module = kRead(file, path);
  ir::TrimStorages(module.state);
  return module;
}

// In the order that they are tried: ONNX has no signature, so it comes last.
constexpr auto kFormats = std::to_array<FileFormat>({
    {"gmod", ".gmod", ByStart<archive::Recognizes>, archive::Read,
     [](const ir::Module& module, const Path& path, const WriteOptions& options) {
       archive::Write(module, path, options.compress, options.base, options.base_use);
     }},
    {"safetensors", ".safetensors", ByStart<safetensors::Recognizes>, state_dict::ReadSafetensors,
     [](const ir::Module& module, const Path& path, const WriteOptions& options) {
       state_dict::WriteSafetensors(module, path, options.on_loss);
     }},
    {"pt2", ".pt2", pt2::Recognizes, Trimmed<pt2::Read>, nullptr},
    {"pytorch", ".pt", state_dict::RecognizesTorchFile, Trimmed<state_dict::ReadTorchFile>,
     nullptr},
    {"shards", state_dict::kIndexEnding, state_dict::RecognizesIndex,
     Trimmed<state_dict::ReadShards>,
     [](const ir::Module& module, const Path& path, const WriteOptions& options) {
       state_dict::WriteShards(module, path, options.on_loss);
     }},
    {"python", ".py", ByStart<readable::Recognizes>,
     [](const Storage& file, const Path& path) { return readable::Read(file, path, Annotate); },
     [](const ir::Module& module, const Path& path, const WriteOptions& options) {
       readable::Write(module, path, options.on_loss);
     }},
    {"onnx", ".onnx", onnx::Recognizes, onnx::Read, WriteOnnx},
});

}  // namespace

const FileFormat& ArchiveFormat() {
  return kFormats[0];
}

const FileFormat& DistributedFormat() {
  constexpr auto kRead = [](const Storage& index, const std::filesystem::path& path) {
    return archive::JoinShards(archive::LocalSource(index, path));
  };
  static constexpr FileFormat kFormat = {"distributed", "", nullptr, kRead, nullptr};
  return kFormat;
}

const FileFormat& FormatByContent(const Storage& file) {
  const auto format =
      std::ranges::find_if(kFormats, [&](const FileFormat& row) { return row.recognizes(file); });
  // A web page may quote Python.
  if (format == kFormats.end() || format->name == "python") {
    RefuseForeignFile(file);
  }
  if (format == kFormats.end()) {
    Fail(ErrorCode::kBadFile,
         "it is not a .gmod archive, an ONNX model, a .pt2 file, gconv's readable Python, "
         "safetensors or a PyTorch state dict");
  }
  return *format;
}

const FileFormat& FormatByExtension(const Path& path) {
  const std::string name = LowerCase(path.filename());
  const auto format = std::ranges::find_if(kFormats, [&](const FileFormat& row) {
    return name.size() > row.extension.size() && name.ends_with(row.extension);
  });
  if (format == kFormats.end() || format->write == nullptr) {
    Fail(ErrorCode::kInvalidInput,
         "{}: to choose a format, end the name with .gmod, .onnx or .py, or for weights alone "
         "with .safetensors or .safetensors.index.json",
         Escape(path.string()));
  }
  return *format;
}

std::string LowerCaseExtension(const Path& path) {
  return LowerCase(path.extension());
}

}  // namespace gconv
