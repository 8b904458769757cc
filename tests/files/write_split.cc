// Usage: write_split MODEL.onnx DST. Writes external data or several shards, as `gconv convert`
// does only for gigabytes.

#include <cstdio>
#include <string>

#include "base/error.h"
#include "converters/onnx/onnx.h"
#include "converters/state_dict/state_dict.h"
#include "files/input_file.h"

int main(int /*count*/, char** words) {
  const std::string destination = words[2];
  const auto allow_loss = [](const std::string&) {};
  try {
    const gconv::ir::Module module = gconv::onnx::Read(gconv::OpenFile(words[1]), words[1]);
    if (destination.ends_with(".onnx")) {
      gconv::onnx::Write(module, destination, allow_loss, 0);
    } else {
      gconv::state_dict::WriteShards(module, destination, allow_loss, 1);
    }
  } catch (const gconv::Error& error) {
    std::fprintf(stderr, "gconv: %s\n", error.what());
    return static_cast<int>(error.code());
  }
}
