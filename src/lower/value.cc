#include "lower/value.h"

#include <algorithm>
#include <array>

#include "base/elements.h"
#include "base/ranges.h"
#include "lower/dtypes.h"
#include "lower/emitter.h"
#include "lower/infer/infer.h"
#include "lower/ops.h"

namespace gconv::lower {
namespace {

template <size_t kCount>
bool Lists(const std::array<std::string_view, kCount>& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

constexpr auto kComparisons =
    std::to_array<std::string_view>({"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"});
constexpr auto kReshapes = std::to_array<std::string_view>({"Reshape", "Squeeze", "Unsqueeze"});

std::vector<ir::Attribute> ToIr(const Attributes& attributes) {
  return MapTo<ir::Attribute>(attributes, [&](const Attribute& attribute) {
    return ir::Attribute{attribute.name, attribute.value};
  });
}

Value First(const Inputs& inputs) {
  return **std::ranges::find_if(inputs, &std::optional<Value>::has_value);
}

// The result as a constant, if it is no more than sizes or a constant in another shape.
std::optional<Value> Fold(std::string_view name, Value first, const infer::TensorInfo& result) {
  const std::optional<Shape> shape = infer::Fixed(result.dims);
  const std::optional<Shape> elements =
      result.elements ? infer::Fixed(*result.elements) : std::nullopt;
  if (shape && elements) {
    return Constant(first.emitter(), MakeArray(DType::kInt64, *shape, *elements));
  }
  if (shape && first.AsConstant() != nullptr && Lists(kReshapes, name)) {
    return Constant(first.emitter(), {result.dtype, *shape, first.AsConstant()->data});
  }
  return std::nullopt;
}

}  // namespace

int64_t Value::opset() const {
  return emitter_->opset();
}

const infer::TensorInfo& Value::info() const {
  return emitter_->info(id_);
}

const Array* Value::AsConstant() const {
  return emitter_->AsConstant(id_);
}

std::optional<int64_t> Value::AsInt() const {
  return rank() == 0 && info().elements ? infer::Fixed(info().elements->at(0)) : std::nullopt;
}

std::optional<DType> PartType(DType dtype) {
  if (dtype != DType::kComplex64 && dtype != DType::kComplex128) {
    return std::nullopt;
  }
  return dtype == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64;
}

Attribute::Attribute(std::string_view key, int64_t number) : name(key), value(number) {}

Attribute::Attribute(std::string_view key, double number)
    : name(key), value(static_cast<double>(static_cast<float>(number))) {}

Attribute::Attribute(std::string_view key, std::string_view text)
    : name(key), value(std::string(text)) {}

Attribute::Attribute(std::string_view key, const Shape& numbers)
    : name(key), value(ir::MakeList(std::vector<ir::Datum>(numbers.begin(), numbers.end()))) {}

Value Op(std::string_view name, const Inputs& inputs, const Attributes& attributes) {
  return Op(1, name, inputs, attributes)[0];
}

std::vector<Value> Op(size_t result_count, std::string_view name, const Inputs& inputs,
                      const Attributes& attributes) {
  std::vector<const infer::TensorInfo*> info;
  for (const std::optional<Value>& input : inputs) {
    info.push_back(input ? &input->info() : nullptr);
  }
  const std::vector<infer::TensorInfo> results =
      infer::Infer({name, info, ToIr(attributes), result_count});
  if (results.empty()) {
    return {};
  }
  if (const std::optional<Value> constant = Fold(name, First(inputs), results[0]);
      constant && result_count == 1) {
    return {*constant};
  }
  return Op(results, name, inputs, attributes);
}

std::vector<Value> Op(const std::vector<infer::TensorInfo>& results, std::string_view name,
                      const Inputs& inputs, const Attributes& attributes) {
  Inputs cast_inputs = inputs;
  std::vector<infer::TensorInfo> computed_results = results;
  const size_t data = name == "Where" ? 1 : 0;
  for (size_t index = data; index < inputs.size(); ++index) {
    if (!inputs[index]) {
      continue;
    }
    const DType dtype = inputs[index]->dtype();
    const DType compute_dtype = ComputeDType(name, *inputs[index], index == data);
    cast_inputs[index] = Cast(*inputs[index], compute_dtype);
    for (infer::TensorInfo& result : computed_results) {
      if (result.dtype == dtype && !Lists(kComparisons, name)) {
        result.dtype = compute_dtype;
      }
    }
  }
  std::vector<Value> outputs =
      First(inputs).emitter().AddNode(name, cast_inputs, ToIr(attributes), computed_results);
  for (size_t index = 0; index < outputs.size(); ++index) {
    outputs[index] = Cast(outputs[index], results[index].dtype);
  }
  return outputs;
}

Value Constant(Emitter& emitter, const Array& array) {
  return emitter.AddConstant(array);
}

}  // namespace gconv::lower
