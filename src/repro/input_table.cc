#include "repro/input_table.h"

#include <algorithm>
#include <map>
#include <string>

#include "base/dtype.h"
#include "base/error.h"
#include "base/ranges.h"
#include "base/text.h"
#include "converters/readable/aten/data.h"

namespace gconv::repro {
namespace {

using ir::Datum;

Datum FromShape(const Shape& shape) {
  return ir::MakeList(std::vector<Datum>(shape.begin(), shape.end()));
}

Datum FromNumber(const Number& number) {
  return std::visit([](auto value) { return Datum(value); }, number);
}

Datum ToRow(const Input& input) {
  std::vector<ir::Attribute> row = {{"dtype", input.dtype}, {"shape", FromShape(input.shape)}};
  if (input.strides != ContiguousStrides(input.shape)) {
    row.push_back({"strides", FromShape(input.strides)});
  }
  if (input.device && input.device->kind != "cpu") {
    row.push_back({"device", *input.device});
  }
  if (input.requires_grad) {
    row.push_back({"requires_grad", true});
  }
  if (!input.leaf) {
    row.push_back({"leaf", false});
  }
  if (!input.values) {
    row.push_back({"low", FromNumber(input.low)});
    row.push_back({"high", FromNumber(input.high)});
  }
  if (!input.values && input.low != input.high) {
    row.push_back({"seed", int64_t{input.seed}});
  }
  return readable::aten::MakeDict(row);
}

template <typename T>
T Expect(const Datum& datum) {
  if (!datum.Is<T>()) {
    Fail(ErrorCode::kBadFile, "a value is of the wrong type");
  }
  return *datum.As<T>();
}

template <typename Visit>
void ForEachField(const Datum& dict, const Visit& visit) {
  const auto fields = Expect<ir::Collection>(dict);
  for (size_t i = 0; i < fields.keys.size(); ++i) {
    const auto key = Expect<std::string>(fields.keys[i]);
    WithContext(Quote(key), [&] { visit(key, fields.items[i]); });
  }
}

Shape ToShape(const Datum& list) {
  Shape shape;
  std::ranges::transform(Expect<ir::Collection>(list).items, std::back_inserter(shape),
                         [](const Datum& size) { return Expect<int64_t>(size); });
  return shape;
}

Number ToNumber(const Datum& number) {
  return number.Is<double>() ? Number(*number.As<double>()) : Number(Expect<int64_t>(number));
}

Input FromRow(const std::string& name, const Datum& row, std::span<const NamedArray> stored) {
  std::map<std::string, Datum> fields;
  ForEachField(row, [&](const std::string& key, const Datum& value) { fields[key] = value; });
  const auto take = [&](const std::string& key, const Datum& fallback) {
    const auto field = fields.extract(key);
    return field ? field.mapped() : fallback;
  };
  Input input{name, Expect<DType>(take("dtype", {})), ToShape(take("shape", {}))};
  if (!CheckedElementCount(input.shape)) {
    Fail(ErrorCode::kBadFile, "its shape is negative or too large");
  }
  input.strides = ToShape(take("strides", FromShape(ContiguousStrides(input.shape))));
  input.device = Expect<ir::Device>(take("device", ir::Device{"cpu"}));
  input.requires_grad = Expect<bool>(take("requires_grad", false));
  input.leaf = Expect<bool>(take("leaf", true));
  input.low = ToNumber(take("low", int64_t{0}));
  input.high = ToNumber(take("high", int64_t{0}));
  input.seed = static_cast<uint32_t>(Expect<int64_t>(take("seed", int64_t{0})));
  if (const auto found = std::ranges::find(stored, name, &NamedArray::name);
      found != stored.end()) {
    input.values = found->array;
  }
  const bool fractional =
      std::holds_alternative<double>(input.low) || std::holds_alternative<double>(input.high);
  if (!fields.empty() || input.strides.size() != input.shape.size() ||
      (fractional && !IsFloat(input.dtype) && KindOf(input.dtype) != DTypeKind::kComplex) ||
      (input.values &&
       (input.values->dtype != input.dtype || input.values->shape != input.shape))) {
    Fail(ErrorCode::kBadFile, "its fields do not fit each other, or its stored values");
  }
  return input;
}

}  // namespace

Datum ToTable(std::span<const Input> inputs) {
  const auto rows = MapTo<ir::Attribute>(
      inputs, [&](const Input& input) { return ir::Attribute{input.name, ToRow(input)}; });
  return readable::aten::MakeDict(rows);
}

std::vector<Input> FromTable(const Datum& table, std::span<const NamedArray> stored) {
  std::vector<Input> inputs;
  ForEachField(table, [&](const std::string& name, const Datum& row) {
    inputs.push_back(FromRow(name, row, stored));
  });
  return inputs;
}

}  // namespace gconv::repro
