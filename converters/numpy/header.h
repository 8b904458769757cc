#pragma once

#include <string>
#include <string_view>

#include "base/shape.h"

// The start of an .npy file, as the documentation of numpy.lib.format describes it: a signature, a
// version, a length, and the text of a Python dict.

namespace gconv::numpy {

inline constexpr std::string_view kSignature = "\x93NUMPY";

struct Header {
  std::string descr;  // A byte order, a kind and a width, as in "<f4".
  bool fortran_order = false;
  Shape shape;
};

// Reads it from the front of `file`, which is advanced. The shape is within gconv's limits.
Header ReadHeader(std::string_view& file);

std::string EncodeHeader(const Header& header);

}  // namespace gconv::numpy
