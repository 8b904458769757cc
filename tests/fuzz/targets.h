#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "ir/module.h"

namespace gconv::fuzz {

// One of gconv's parsers. seal.h says what its input looks like.
struct Target {
  std::string_view name;

  // Reads `input` as though it were the file at `path`, beside any files that it names.
  ir::Module (*read)(std::string_view input, const std::filesystem::path& path);
};

std::span<const Target> Targets();
const Target& FindTarget(std::string_view name);

// Reads `input` as a file in `folder`, and then every tensor in it. Returns the message if that is
// refused with an Error. Anything else that is thrown is a finding: so is a module that fails the
// verifier, and a message that a terminal could take for more than text.
std::optional<std::string> Exercise(const Target& target, std::string_view input,
                                    const std::filesystem::path& folder);

}  // namespace gconv::fuzz
