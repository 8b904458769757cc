#pragma once

#include <filesystem>
#include <set>

// Finds and removes the side files that nothing names any more. This only tidies up, so nothing
// here throws for a file that cannot be read or removed: a side file in doubt stays.

namespace gconv {

using Paths = std::set<std::filesystem::path>;

// The files in the folder of `main` that have a hash in their names, as gconv's side files do.
Paths SideFilesBeside(const std::filesystem::path& main);

// Those of `sides` whose names `file` holds.
Paths NamedBy(const std::filesystem::path& file, const Paths& sides);

// Removes each of `sides` unless a file in the folder of `main` names it or links to it, a writer
// holds a lock on it, or its content does not match its name.
void RemoveUnused(const std::filesystem::path& main, const Paths& sides);

}  // namespace gconv
