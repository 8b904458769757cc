#include "files/foreign_files.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <string_view>

#include "base/error.h"

namespace gconv {
namespace {

// In place of an offset: after any white space, and in either case.
constexpr size_t kAsText = std::string_view::npos;

struct Signature {
  size_t offset;
  std::string_view mark;
  std::string_view description;
};

constexpr std::string_view kWebPage =
    "an HTML page, which a server sent in place of the file. Check the address and your access, "
    "and download the raw file";
constexpr std::string_view kPickle =
    "a pickle that torch.save did not write. Save the tensors as safetensors";
constexpr std::string_view kTensorRt =
    "a TensorRT engine, which only TensorRT reads. Use the ONNX model that it was built from";

constexpr auto kSignatures = std::to_array<Signature>({
    {kAsText, kGitLfsMark,
     "a Git LFS pointer, not the file that it stands for. Fetch that with `git lfs pull`"},
    {kAsText, "<!doctype html", kWebPage},
    {kAsText, "<html", kWebPage},
    {kAsText, "<head", kWebPage},
    {kAsText, "<?xml",
     "XML, such as a server's error report or an OpenVINO model. Download the file again, or use "
     "the model that it was made from"},
    {kAsText, "{",
     "JSON, such as a model's configuration or a server's error report. Give the model, its "
     "weights or their index"},
    {0, "GGUF",
     "a GGUF file, which is for llama.cpp. Use the safetensors or ONNX model that it was made "
     "from"},
    {0, "ftrt", kTensorRt},
    {0, "ptrt", kTensorRt},
    {4, "TFL3", "a TensorFlow Lite model. Convert it to ONNX first"},
    {4, "ET12", "an ExecuTorch program. Use the .pt2 file of the model that it was made from"},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model. Convert it to ONNX first"},
    {0, "\x93NUMPY", "a NumPy array, which is no model. As an input, give it to --inputs"},
    {0, "\x1f\x8b", "compressed with gzip. Unpack it first"},
    {0, "\x28\xb5\x2f\xfd", "compressed with zstd. Unpack it first"},
    {0, "PK\3\4", "a zip file that PyTorch did not write. If it holds a model, unpack it first"},
    {257, "ustar",
     "a tar file. Unpack it, or if the earliest PyTorch wrote it, load it and save it again"},
    {0, "\x80\2", kPickle},
    {0, "\x80\4", kPickle},
    {0, "\x80\5", kPickle},
});

bool Matches(const Signature& signature, std::string_view file) {
  if (signature.offset != kAsText) {
    return file.substr(std::min(signature.offset, file.size())).starts_with(signature.mark);
  }
  // The last three are a byte order mark.
  file.remove_prefix(std::min(file.find_first_not_of(" \t\r\n\xef\xbb\xbf"), file.size()));
  return std::ranges::equal(file.substr(0, signature.mark.size()), signature.mark, {},
                            [](unsigned char letter) { return std::tolower(letter); });
}

}  // namespace

void RefuseForeignFile(const Storage& file) {
  const Storage start = Prefix(file, kRecognizableStart);
  if (start.size() == 0) {
    Fail(ErrorCode::kBadFile, "the file is empty. Was a download cut short?");
  }
  for (const Signature& signature : kSignatures) {
    if (Matches(signature, AsText(start.bytes()))) {
      Fail(ErrorCode::kBadFile, "it is {}.", signature.description);
    }
  }
}

}  // namespace gconv
