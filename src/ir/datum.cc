#include "ir/datum.h"

#include <bit>
#include <utility>

namespace gconv::ir {
namespace {

bool SameBits(double left, double right) {
  return std::bit_cast<uint64_t>(left) == std::bit_cast<uint64_t>(right);
}

}  // namespace

bool Collection::operator==(const Collection&) const = default;

Datum::Datum() = default;
Datum::Datum(const Datum& other) = default;
Datum::Datum(Datum&& other) noexcept = default;
Datum& Datum::operator=(const Datum& other) = default;
Datum& Datum::operator=(Datum&& other) noexcept = default;
Datum::~Datum() = default;

bool Datum::operator==(const Datum& other) const {
  if (index() != other.index()) {
    return false;
  }
  if (const auto* real = As<double>()) {
    return SameBits(*real, *other.As<double>());
  }
  if (const auto* left = As<std::complex<double>>()) {
    const auto* right = other.As<std::complex<double>>();
    return SameBits(left->real(), right->real()) && SameBits(left->imag(), right->imag());
  }
  return variant() == other.variant();
}

Datum MakeList(std::vector<Datum> items) {
  return Collection{.items = std::move(items)};
}

}  // namespace gconv::ir
