#pragma once

#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "arrays.h"
#include "base/shape.h"
#include "gconv/module.h"

// A module's weights, as bytes that Python may write to. These need the GIL, and release it.

namespace gconv::extension {

// For each large storage of the state, its checked bytes: where they lie in the mapped file, which
// is made copy-on-write, or else decoded. Those that are small, unaligned or overlapping get
// nothing. This uses the module up.
std::vector<std::optional<NumpyBytes>> MapStorages(const Module& module);

// Copies a storage without leaving a decoded copy in it. This one is called without the GIL.
void CopyStorage(const Storage& storage, size_t first_piece, std::span<std::byte> target);

// The dtype's code, the shape and a row-major copy of the state's entry at this position.
std::tuple<int, Shape, NumpyBytes> ReadEntry(const Module& module, size_t position);

}  // namespace gconv::extension
