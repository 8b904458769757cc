#pragma once

#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "base/shape.h"
#include "base/storage.h"
#include "gconv/module.h"

// Storages as bytes that Python may write to. These need the GIL, and release it for any long work.

namespace gconv::extension {

using NumpyBytes = nanobind::ndarray<nanobind::numpy, uint8_t, nanobind::ndim<1>>;

// Makes no copy, so nothing else may read the storage afterwards.
NumpyBytes ToNumpy(const Storage& storage);

// For each large storage of the state, its checked bytes where they lie in a copy-on-write mapping
// of the file. Those that are small, encoded, unaligned or overlapping get nothing.
std::vector<std::optional<NumpyBytes>> MapStorages(const Module& module);

using WritableBytes =
    nanobind::ndarray<uint8_t, nanobind::ndim<1>, nanobind::c_contig, nanobind::device::cpu>;

// Fills each buffer, which has not been touched yet, from its storage. None keeps a copy.
void CopyStorages(const std::vector<std::pair<Storage, WritableBytes>>& pairs);

// The dtype's code, the shape and a row-major copy of the state's entry at this position.
std::tuple<int, Shape, NumpyBytes> ReadEntry(const Module& module, size_t position);

}  // namespace gconv::extension
