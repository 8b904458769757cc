#include "tests/fuzz/seeds.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "archive/archive.h"
#include "archive/distributed.h"
#include "archive/frames.h"
#include "archive/header.h"
#include "base/error.h"
#include "converters/onnx/onnx.h"
#include "converters/readable/file/record.h"
#include "converters/readable/file/source_file.h"
#include "converters/readable/readable.h"
#include "converters/safetensors/safetensors.h"
#include "converters/state_dict/state_dict.h"
#include "files/input_file.h"
#include "files/zip.h"
#include "ir/formula.h"
#include "tests/fuzz/round_trips.h"
#include "tests/fuzz/seal.h"
#include "tests/fuzz/targets.h"
#include "tests/support/files.h"

namespace gconv::fuzz {
namespace {

using Path = std::filesystem::path;

void IgnoreLoss(const std::string& /*loss*/) {}

// A mutation of a compressed index seldom decodes.
std::string UnsealArchive(const Path& path) {
  std::string file = test::ReadText(path);
  archive::Header header = archive::DecodeHeader(AsBytes(file), file.size());
  if (header.decoded_index_size != 0) {
    std::vector<std::byte> index(std::exchange(header.decoded_index_size, 0));
    archive::DecodeFrame(AsBytes(file).subspan(header.index_offset), index);
    file.replace(header.index_offset, file.npos, AsText(index));
    file.replace(0, archive::kHeaderSize, AsText(archive::EncodeHeader(header)));
  }
  return file;
}

std::string UnsealZip(const Path& path) {
  const Storage file = OpenFile(path);
  if (!FirstEntryName(file)) {
    return test::ReadText(path);
  }
  const Zip zip(file);
  std::string input;
  for (const auto& [name, entry] : zip.entries()) {
    input.append(name).append(kSeparator).append(AsText(zip.Open(name).bytes())).append(kSeparator);
  }
  return input;
}

std::string Parts(const safetensors::Contents& contents) {
  const std::vector<Storage> pieces = safetensors::Encode(contents);
  std::string input(AsText(pieces[0].bytes()).substr(sizeof(uint64_t)));
  input += kSeparator;
  for (const Storage& piece : std::span(pieces).subspan(1)) {
    input += AsText(piece.bytes());
  }
  return input;
}

std::string UnsealSafetensors(const Path& path) {
  return Parts(safetensors::Read(OpenFile(path)));
}

// The support code is most of a file, and is only compared with a digest, so it is left out.
std::string UnsealPython(const Path& path) {
  std::string code = test::ReadText(path);
  const size_t name = code.find('"' + path.stem().string() + '.');
  if (name == code.npos) {
    return code;
  }
  const size_t length = code.find('"', name + 1) - name - 1;
  safetensors::Contents weights =
      safetensors::Read(OpenFile(path.parent_path() / code.substr(name + 1, length)));
  code.replace(name + 1, length, kWeightsName);
  code.resize(std::min(code.size(), code.find("# The rest is support code")));
  readable::Record statements;
  for (const std::string& entry : readable::SourceFile(code).Entries()) {
    statements.Add("statement", entry);
  }
  for (auto& [key, value] : weights.metadata) {
    value = key == "gconv.support" ? statements.Text() : value;
  }
  return code.append(kSeparator).append(Parts(weights));
}

struct Form {
  std::string_view target;
  std::string_view extension;
  std::string (*unseal)(const Path& path);
  void (*write)(const ir::Module& module, const Path& path);
};

constexpr auto kForms = std::to_array<Form>({
    {"gmod", ".gmod", UnsealArchive,
     [](const ir::Module& module, const Path& path) { archive::Write(module, path, true); }},
    {"numpy", ".npy", test::ReadText, nullptr},
    {"numpy", ".npz", test::ReadText, nullptr},
    {"onnx", ".onnx", test::ReadText,
     [](const ir::Module& module, const Path& path) { onnx::Write(module, path, IgnoreLoss); }},
    {"pt2", ".pt2", UnsealZip, nullptr},
    {"python", ".py", UnsealPython,
     [](const ir::Module& module, const Path& path) { readable::Write(module, path, IgnoreLoss); }},
    {"python", ".py", UnsealPython,
     [](const ir::Module& module, const Path& path) {
       readable::Write(module, path, IgnoreLoss, readable::Style::kFlat);
     }},
    {"safetensors", ".safetensors", UnsealSafetensors,
     [](const ir::Module& module, const Path& path) {
       state_dict::WriteSafetensors(module, path, IgnoreLoss);
     }},
    {"shards", ".json", test::ReadText, nullptr},
    {"torch", ".pt", UnsealZip, nullptr},
});

// Machine code is far too large for a seed, and no reader looks inside it.
void CutKernelsShort(ir::Module& module) {
  for (const ir::Kernel& kernel : module.kernels) {
    Storage& code = module.state.storages[kernel.code];
    code = Prefix(code, 64);
  }
}

void AddConversions(const ir::Module& module, std::vector<Seed>& seeds) {
  for (const Form& form : kForms) {
    if (form.write == nullptr) {
      continue;
    }
    const test::ScratchFolder folder;
    const Path converted = folder / Format("converted{}", form.extension);
    try {
      form.write(module, converted);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kUnsupported) {
        throw;
      }
      continue;
    }
    seeds.push_back({form.target, form.unseal(converted)});
    if (form.target != "safetensors") {
      seeds.push_back({"convert", seeds.back().input});
    }
  }
}

void AddFormulas(const ir::Function& function, std::vector<Seed>& seeds) {
  std::set<std::string> texts(function.guards.begin(), function.guards.end());
  for (const ir::Value& value : function.values) {
    for (const ir::Dim& dim : value.type.shape.value_or(std::vector<ir::Dim>())) {
      if (const auto* text = std::get_if<std::string>(&dim); text && ir::ParseFormula(*text)) {
        texts.insert(*text);
      }
    }
  }
  for (const std::string& text : texts) {
    seeds.push_back({"formula", text});
  }
}

}  // namespace

std::vector<Seed> SeedsFrom(const Path& path) {
  const auto* own = std::ranges::find(kForms, path.extension().string(), &Form::extension);
  if (own == kForms.end()) {
    return {};
  }
  std::vector<Seed> seeds = {{own->target, test::ReadText(path)}};
  if (std::string unsealed = own->unseal(path); unsealed != seeds[0].input) {
    seeds.push_back({own->target, std::move(unsealed)});
  }
  if (path.filename() == archive::kDistributedIndex) {
    seeds.push_back({"distributed", seeds.back().input});
  }
  ir::Module module = FindTarget(own->target).read(seeds[0].input, path);
  CutKernelsShort(module);
  AddConversions(module, seeds);
  for (const ir::Function& function : module.functions) {
    AddFormulas(function, seeds);
  }
  if (!module.state.storages.empty()) {
    for (std::string& input : ChunkInputs(module.state.storages.begin()->bytes())) {
      seeds.push_back({"chunk", std::move(input)});
    }
  }
  return seeds;
}

}  // namespace gconv::fuzz
