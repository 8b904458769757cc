#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>

#include "gconv/module.h"
#include "gconv/tensor.h"

namespace gconv {

struct ReproOptions {
  // Without them, a reproducer keeps its own inputs, and any other model has its sample inputs.
  std::optional<NamedTensors> inputs = std::nullopt;

  // If set, the graph is cut down for as long as this returns true. It is given a reproducer that
  // lasts for the call, and how many nodes that has. The first is of the whole graph, and false
  // for that throws kInvalidInput.
  std::function<bool(const std::filesystem::path& candidate, std::size_t nodes)> fails = nullptr;
};

// Writes a Python script that holds the graph, rebuilds its inputs, and checks or times it. The
// script is also a model that Module::Load reads. `folder` is created. Returns the script's path.
std::filesystem::path SaveReproducer(const Module& module, const std::filesystem::path& folder,
                                     const ReproOptions& options = {});

}  // namespace gconv
