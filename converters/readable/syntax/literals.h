#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/array.h"
#include "converters/readable/syntax/layout.h"
#include "converters/readable/syntax/syntax.h"

// Each kind of literal, written and read back exactly. Readers throw SourceError.

namespace gconv::readable {

// Always ASCII. What is not UTF-8 becomes a bytes literal.
std::string StringLiteral(std::string_view text, char quote = '"');

// ONNX's floats are of single precision, so a decimal stands for the nearest of those. Any other
// double, such as a NaN with a payload, is written by its bits.
std::string FloatLiteral(double value);

// The 64 bits of a double, as a call of `from_bits`.
std::string BitsLiteral(double value);

// These give nothing for an expression of another kind. True and False are integers.
std::optional<int64_t> ReadInteger(const Expression& expression);
std::optional<double> ReadFloat(const Expression& expression);

// As Python reads a float, with no rounding to single precision.
std::optional<double> ReadDouble(const Expression& expression);

// Such as `torch.float32`. Nothing, for a dtype that generated code does not compute with.
std::optional<std::string> DTypeLiteral(DType dtype);
std::optional<DType> ReadDType(const Expression& expression);

// `torch.tensor([1, 2], dtype=torch.int64)`, if the array is small and that gives its very bytes.
std::optional<Code> TensorLiteral(const Array& array);
// Without a dtype, it has the one that torch gives its elements.
std::optional<Array> ReadTensorLiteral(const Expression& expression);

}  // namespace gconv::readable
