#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/array.h"
#include "base/shape.h"
#include "ir/datum.h"
#include "lower/infer/tensor_info.h"

namespace gconv::lower {

class Emitter;
using infer::Axis;
using infer::AxisRange;
using infer::Dims;

// A tensor of the ONNX graph being written. A size is a Value too: an i64 of rank 0.
class Value {
 public:
  Value(Emitter& emitter, ir::ValueId id) : emitter_(&emitter), id_(id) {}

  Emitter& emitter() const { return *emitter_; }
  ir::ValueId id() const { return id_; }
  int64_t opset() const;

  const infer::TensorInfo& info() const;
  DType dtype() const { return info().dtype; }
  const Dims& dims() const { return info().dims; }
  int64_t rank() const { return std::ssize(dims()); }

  // The size of an axis, which may count from the end, if it is fixed.
  std::optional<int64_t> size(int64_t axis) const {
    return infer::Fixed(dims()[Axis(axis, rank())]);
  }

  // The elements, if this is a constant. A weight is not one.
  const Array* AsConstant() const;

  // The number, if this is an i64 of rank 0 that is known.
  std::optional<int64_t> AsInt() const;

  bool operator==(const Value&) const = default;

 private:
  Emitter* emitter_;
  ir::ValueId id_;
};

// A complex tensor. Its parts have the same type.
struct Complex {
  Value real;
  Value imaginary;
};

// The dtype of each part of c64 or c128.
std::optional<DType> PartType(DType dtype);

// An attribute of an ONNX node. A double is rounded to f32, and a bool is an int. Spell a list of
// ints as Shape{...}.
struct Attribute {
  Attribute(std::string_view key, int64_t number);
  Attribute(std::string_view key, int number) : Attribute(key, int64_t{number}) {}
  Attribute(std::string_view key, double number);
  Attribute(std::string_view key, std::string_view text);
  Attribute(std::string_view key, const Shape& numbers);
  Attribute(std::string_view key, DType dtype) : Attribute(key, static_cast<int64_t>(dtype)) {}
  Attribute(std::string_view key, ir::GraphId graph) : name(key), value(graph) {}

  std::string name;
  ir::Datum value;
};

using Inputs = std::vector<std::optional<Value>>;  // Empty where one is left out.
using Attributes = std::vector<Attribute>;

// Adds an ONNX node with at least one input, and infers its results' types.
//
// Few runtimes compute in bf16, in the integers narrower than 32 bits or, for some operators, in
// bool. Such a node is written between casts, so a rule need not care.
Value Op(std::string_view name, const Inputs& inputs, const Attributes& attributes = {});
std::vector<Value> Op(size_t result_count, std::string_view name, const Inputs& inputs,
                      const Attributes& attributes = {});

// The same for an operator that src/lower/infer does not know, given its results: {dtype,
// Dims(rank)} leaves every size unknown.
std::vector<Value> Op(const std::vector<infer::TensorInfo>& results, std::string_view name,
                      const Inputs& inputs, const Attributes& attributes = {});

// Equal constants are written once, and unused ones not at all.
Value Constant(Emitter& emitter, const Array& array);

}  // namespace gconv::lower
