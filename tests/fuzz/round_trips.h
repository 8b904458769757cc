#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/storage.h"
#include "ir/module.h"

// Checks that what gconv has read is the same once it is written and read again. Each throws Error
// for input that gconv refuses, and std::logic_error for a finding.

namespace gconv::fuzz {

// Parses, evaluates, solves and prints a formula.
void RoundTripFormula(std::string_view text);

// Decodes a chunk against a fixed base, and encodes it again. The input is the chunk's size in two
// bytes, and then its encoding.
void RoundTripChunk(std::string_view input);

// Inputs for that, in which `bytes` replace the start of the base, and every 40th byte of it.
std::vector<std::string> ChunkInputs(Bytes bytes);

// Writes the module in each format that can hold it, which for ONNX means lowering it.
void RoundTripModule(const ir::Module& module);

}  // namespace gconv::fuzz
