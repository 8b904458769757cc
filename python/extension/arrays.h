#pragma once

#include <cstdint>

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "base/storage.h"

// Bytes that Python gets without a copy, and may write to. This needs the GIL.

namespace gconv::extension {

using NumpyBytes = nanobind::ndarray<nanobind::numpy, uint8_t, nanobind::ndim<1>>;

// Nothing else may read the storage from now on.
NumpyBytes ToNumpy(const Storage& storage);

}  // namespace gconv::extension
