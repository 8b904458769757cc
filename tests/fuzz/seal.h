#pragma once

#include <string>
#include <string_view>
#include <utility>

// Checksums and recorded lengths would stop nearly every mutation before it reached a parser. So a
// target's input leaves them out or may have them wrong, and these functions make a file of it.

namespace gconv::fuzz {

// Stands between the parts of an input. An input of one part is the file itself.
inline constexpr std::string_view kSeparator = "\n--part--\n";

// The parts of readable Python are its code, and those of its weights file, which has this name.
inline constexpr std::string_view kWeightsName = "weights.safetensors";

// The first part, and all the others.
std::pair<std::string_view, std::string_view> SplitFirstPart(std::string_view input);

// The parts are the JSON header and the tensors' bytes.
std::string SealSafetensors(std::string_view input);

// The parts are each entry's name and content in turn.
std::string SealZip(std::string_view input);

// Puts right the index's length, and the hashes of the header, the index and the chunks. Those of
// the chunks stay as they are if the index is compressed.
std::string SealArchive(std::string_view input);

}  // namespace gconv::fuzz
