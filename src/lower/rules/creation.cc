// New tensors, copies and casts.

#include "lower/rules/creation.h"

#include <cmath>

#include "base/dtype.h"
#include "base/elements.h"
#include "base/error.h"
#include "lower/rules/rules.h"

namespace gconv::lower {
namespace {

// ONNX has no devices or strides, so these options change nothing, provided that the result is
// dense.
void IgnorePlacement(Call& call) {
  const ir::Datum* layout = call.Find(kKeyword, "layout");
  if (layout != nullptr && *layout != ir::Datum(ir::Symbol{"torch.strided"})) {
    Fail(ErrorCode::kUnsupported, "gconv computes only with dense tensors");
  }
  for (const char* name : {"device", "pin_memory", "memory_format", "non_blocking", "copy"}) {
    call.Ignore(kKeyword, name);
  }
}

Value Filled(Value number, DType dtype, const std::vector<Value>& sizes) {
  return Expand(Cast(number, dtype), sizes);
}

// An empty tensor may hold anything, so it holds zeros.
template <int kNumber>
Results Fill(Call& call) {
  return Filled(Int(call.emitter(), kNumber), ReadDType(call, DType::kFloat32),
                call.Sizes(0, "size"));
}

Results EmptyStrided(Call& call) {
  call.Ignore(1, "stride");
  return Fill<0>(call);
}

template <int kNumber>
Results FillLike(Call& call) {
  const Value x = call.Self();
  return Filled(Int(call.emitter(), kNumber), ReadDType(call, x.dtype()), SizesOf(x));
}

template <int kNumber>
Results NewFill(Call& call) {
  return Filled(Int(call.emitter(), kNumber), ReadDType(call, call.Self().dtype()),
                call.Sizes(1, "size"));
}

Results Full(Call& call) {
  const Operand number = call.TensorOrNumber(1, "fill_value");
  return Filled(number.value, ReadDType(call, ResultType({number})), call.Sizes(0, "size"));
}

Results FullLike(Call& call) {
  const Value x = call.Self();
  return Filled(call.Tensor(1, "fill_value"), ReadDType(call, x.dtype()), SizesOf(x));
}

Results NewFull(Call& call) {
  return Filled(call.Tensor(2, "fill_value"), ReadDType(call, call.Self().dtype()),
                call.Sizes(1, "size"));
}

Results ScalarTensor(Call& call) {
  return Cast(call.Tensor(0, "s"), ReadDType(call, DType::kFloat32));
}

bool IsWhole(const Operand& number) {
  const Array* constant = number.value.rank() == 0 ? number.value.AsConstant() : nullptr;
  return !IsFloat(number.value.dtype()) ||
         (constant != nullptr && std::fmod(ToVector<double>(*constant)[0], 1) == 0);
}

// As PyTorch does, this counts and steps in 64 bits, and rounds at the end.
Value MakeRange(Call& call, const Operand& start, const Operand& end, const Operand& step) {
  const DType given = ResultType({start, end, step});
  const DType dtype = ReadDType(call, given);
  if (!IsFloat(given) || (!IsFloat(dtype) && IsWhole(start) && IsWhole(end) && IsWhole(step))) {
    const auto whole = [](const Operand& x) { return Cast(x.value, DType::kInt64); };
    return Cast(Op("Range", {whole(start), whole(end), whole(step)}), dtype);
  }
  if (!IsFloat(dtype)) {
    Fail(ErrorCode::kUnsupported, "gconv does not make integers from bounds that are not whole");
  }
  const auto real = [](const Operand& x) { return Cast(x.value, DType::kFloat64); };
  const Value count = Cast(Op("Ceil", {(real(end) - real(start)) / real(step)}), DType::kInt64);
  return Cast(Cast(Iota(count), DType::kFloat64) * real(step) + real(start), dtype);
}

Results Arange(Call& call) {
  return MakeRange(call, {Int(call.emitter(), 0), true}, call.TensorOrNumber(0, "end"),
                   {Int(call.emitter(), 1), true});
}

Results ArangeFrom(Call& call) {
  return MakeRange(call, call.TensorOrNumber(0, "start"), call.TensorOrNumber(1, "end"),
                   call.TensorOrNumber(2, "step", 1));
}

// Each half is measured from its own end, so that both ends are exact.
DType ReadSpacedDType(Call& call) {
  const DType dtype = ReadDType(call, DType::kFloat32);
  if (!IsFloat(dtype)) {
    Fail(ErrorCode::kUnsupported, "gconv spaces only floating-point numbers");
  }
  return dtype;
}

Value EvenlySpaced(Call& call) {
  const Value start = Cast(call.Tensor(0, "start"), DType::kFloat64);
  const Value end = Cast(call.Tensor(1, "end"), DType::kFloat64);
  const Value count = call.Size(2, "steps");
  const Value gaps = Cast(Max(count - 1, Int(call.emitter(), 1)), DType::kFloat64);
  const Value index = Cast(Iota(count), DType::kFloat64);
  const Value step = (end - start) / gaps;
  return Where(Less(index * 2, gaps), start + step * index, end - step * (gaps - index));
}

Results Linspace(Call& call) {
  return Cast(EvenlySpaced(call), ReadSpacedDType(call));
}

Results Eye(Call& call) {
  const Value rows = call.Size(0, "n");
  const Value columns = call.Has(1, "m") ? call.Size(1, "m") : rows;
  return Cast(Equal(Unsqueeze(Iota(rows), {1}), Iota(columns)), ReadDType(call, DType::kFloat32));
}

Results PassThrough(Call& call) {
  IgnorePlacement(call);
  return call.Self();
}

Results RequiresGrad(Call& call) {
  call.Ignore(1, "requires_grad");
  return call.Self();
}

Results Convert(Call& call) {
  return Cast(call.Self(), ReadDType(call, call.Self().dtype()));
}

// The overloads of `to` whose options are positional, from `first` on.
Value ConvertWithOptions(Call& call, DType dtype, size_t first) {
  call.Ignore(first, "non_blocking");
  call.Ignore(first + 1, "copy");
  call.Ignore(first + 2, "memory_format");
  return Cast(call.Self(), dtype);
}

Results ToDType(Call& call) {
  return ConvertWithOptions(call, call.ElementType(1, "dtype"), 2);
}

Results ToDevice(Call& call) {
  call.Ignore(1, "device");
  return ConvertWithOptions(call, call.ElementType(2, "dtype"), 3);
}

Results ToOther(Call& call) {
  return ConvertWithOptions(call, call.Tensor(1, "other").dtype(), 2);
}

Results Copy(Call& call) {
  call.Ignore(2, "non_blocking");
  return Filled(call.Tensor(1, "src"), call.Self().dtype(), SizesOf(call.Self()));
}

// These two are how passes::Functionalize writes through views. `order` lists the axes from
// outermost to innermost, and is empty for row-major order.
Results Positions(Call& call) {
  const Value x = call.Self();
  const Shape given = call.Ints(1, "order", Shape());
  const Shape order = given.empty() ? AxesFrom(x) : given;
  const std::vector<Value> sizes = SizesOf(x, order);
  return InverseTranspose(Reshape(Iota(Product(call.emitter(), sizes)), sizes), order);
}

Results ScatterAtPositions(Call& call) {
  const Value base = call.Self();
  const Value flat = Op("ScatterElements", {Flatten(base), Flatten(call.Tensor(1, "positions")),
                                            Flatten(call.Tensor(2, "values"))});
  return Reshape(flat, SizesOf(base));
}

Results Logspace(Call& call) {
  const Value exponents = EvenlySpaced(call);
  const Value powers = Op("Pow", {ScalarLike(exponents, call.Float(3, "base", 10)), exponents});
  return Cast(powers, ReadSpacedDType(call));
}

Results NewEmptyStrided(Call& call) {
  call.Ignore(2, "stride");
  return NewFill<0>(call);
}

}  // namespace

DType ReadDType(Call& call, DType fallback) {
  IgnorePlacement(call);
  return call.ElementType(kKeyword, "dtype", fallback);
}

std::vector<RuleRow> CreationRules() {
  return {
      {"_conj", PassThrough},
      {"_to_copy", Convert},
      {"alias", PassThrough},
      {"alias_copy", PassThrough},
      {"arange", Arange},
      {"arange.start", ArangeFrom},
      {"arange.start_step", ArangeFrom},
      {"clone", PassThrough},
      {"conj", PassThrough},
      {"conj_physical", PassThrough},
      {"contiguous", PassThrough},
      {"copy", Copy},
      {"detach", PassThrough},
      {"detach_copy", PassThrough},
      {"empty.memory_format", Fill<0>},
      {"empty_like", FillLike<0>},
      {"empty_permuted", EmptyStrided},
      {"empty_strided", EmptyStrided},
      {"eye", Eye},
      {"eye.m", Eye},
      {"fill.Scalar", Copy},
      {"fill.Tensor", Copy},
      {"full", Full},
      {"full_like", FullLike},
      {"gconv::positions", Positions},
      {"gconv::scatter", ScatterAtPositions},
      {"lift_fresh", PassThrough},
      {"lift_fresh_copy", PassThrough},
      {"linspace", Linspace},
      {"logspace", Logspace},
      {"logspace.Scalar_Tensor", Logspace},
      {"logspace.Tensor_Scalar", Logspace},
      {"logspace.Tensor_Tensor", Logspace},
      {"new_empty", NewFill<0>},
      {"new_empty_strided", NewEmptyStrided},
      {"new_full", NewFull},
      {"new_ones", NewFill<1>},
      {"new_zeros", NewFill<0>},
      {"ones", Fill<1>},
      {"ones_like", FillLike<1>},
      {"positive", PassThrough},
      {"real", PassThrough},
      {"requires_grad", RequiresGrad},
      {"resolve_conj", PassThrough},
      {"resolve_neg", PassThrough},
      {"scalar_tensor", ScalarTensor},
      {"to.device", ToDevice},
      {"to.dtype", ToDType},
      {"to.dtype_layout", Convert},
      {"to.other", ToOther},
      {"type_as", ToOther},
      {"zero", FillLike<0>},
      {"zeros", Fill<0>},
      {"zeros_like", FillLike<0>},
  };
}

}  // namespace gconv::lower
