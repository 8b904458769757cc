#pragma once

#include <span>
#include <vector>

#include "base/array.h"
#include "base/storage.h"

// NumPy's files: an .npy holds one array, and an .npz is a zip file with NAME.npy for each array.
// Damage throws kBadFile. A dtype that one side lacks throws kUnsupported, as do arrays of objects,
// which are pickles.

namespace gconv::numpy {

bool RecognizesNpy(Bytes file);
bool RecognizesNpz(Bytes file);

// The arrays are row-major and little-endian, whatever the file has. An .npz may be deflated.
Array ReadNpy(const Storage& file);
std::vector<NamedArray> ReadNpz(const Storage& file);

// The pieces of a file, in order. An .npz is not compressed, and cannot repeat a name.
std::vector<Storage> EncodeNpy(const Array& array);
std::vector<Storage> EncodeNpz(std::span<const NamedArray> arrays);

}  // namespace gconv::numpy
