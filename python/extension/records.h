#pragma once

#include <nanobind/nanobind.h>

#include "ir/module.h"

// The IR as the plain records of gconv/_ir.py, and back. Storages cross as handles, so no weight is
// read or copied. All of these need the GIL.

namespace gconv::extension {

// records.cc lists the types that these take. Bytes that are not UTF-8 cross as lone surrogates.
template <typename T>
nanobind::object ToRecord(const T& value);

// The result is not verified.
template <typename T>
T FromRecord(nanobind::handle record);

}  // namespace gconv::extension
