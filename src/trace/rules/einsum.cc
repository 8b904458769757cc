// Einsum, as matmuls of its operands from left to right.

#include <algorithm>
#include <cctype>
#include <functional>

#include "base/ranges.h"
#include "base/text.h"
#include "trace/rules/idioms.h"
#include "trace/rules/rules.h"

namespace gconv::trace {
namespace {

// One label an axis. The axes of an ellipsis are labelled 1, 2, ... from the last one backwards,
// which no letter is.
using Labels = std::string;

struct Operand {
  Value value;
  Labels labels;
};

bool Has(const Labels& labels, char label) {
  return labels.find(label) != Labels::npos;
}

bool IsLetter(char label) {
  return std::isalpha(static_cast<unsigned char>(label)) != 0;
}

template <typename Predicate>
Labels Filter(Labels labels, Predicate keep) {
  std::erase_if(labels, std::not_fn(keep));
  return labels;
}

Labels ExpandEllipsis(std::string term, size_t hidden) {
  const size_t dots = term.find("...");
  if (Filter(term, IsLetter).size() != term.size() - (dots == Labels::npos ? 0 : 3)) {
    Fail(ErrorCode::kBadFile, "its equation has the term {}", Quote(term));
  }
  if (dots != Labels::npos) {
    term.erase(dots, 3);
    for (size_t i = 1; i <= hidden; ++i) {
      term.insert(dots, 1, static_cast<char>(i));
    }
  }
  return term;
}

Value Arrange(const Operand& operand, const Labels& order) {
  const auto axes = MapTo<int64_t>(
      order, [&](char label) { return static_cast<int64_t>(operand.labels.find(label)); });
  return Permute(operand.value, axes);
}

Shape SizesOf(const Operand& operand, const Labels& labels) {
  return MapTo<int64_t>(
      labels, [&](char label) { return operand.value.shape()[operand.labels.find(label)]; });
}

// Takes the diagonal of any axes that have the same label.
Operand WithoutRepeats(Operand operand) {
  for (size_t first = 0; first < operand.labels.size(); ++first) {
    const char label = operand.labels[first];
    for (size_t other = operand.labels.rfind(label); other != first;
         other = operand.labels.rfind(label)) {
      const int64_t size = operand.value.shape()[first];
      if (operand.value.shape()[other] != size) {
        Fail(ErrorCode::kInvalidInput, "{} has no such diagonal", ToString(operand.value));
      }
      const Value square = MergeAxes(MoveAxis(operand.value, other, first + 1), first);
      operand.value = Slice(square, first, 0, size, size + 1);
      operand.labels.erase(other, 1);
    }
  }
  return operand;
}

// Sums over each axis whose label is not among `needed`.
Operand Keep(const Operand& operand, const Labels& needed) {
  std::vector<size_t> summed;
  for (size_t axis = 0; axis < operand.labels.size(); ++axis) {
    if (!Has(needed, operand.labels[axis])) {
      summed.push_back(axis);
    }
  }
  const Labels kept = Filter(operand.labels, [&](char label) { return Has(needed, label); });
  const Value sums =
      summed.empty() ? operand.value : Reduce(operand.value, prim::Reduction::kSum, summed);
  return {Reshape(sums, SizesOf(operand, kept)), kept};
}

Operand Contract(Operand left, Operand right, const Labels& needed) {
  // An axis of size 1 repeats, so the other operand may be summed along it alone.
  const Labels shared = Filter(left.labels, [&](char label) {
    return Has(right.labels, label) &&
           (SizesOf(left, {label})[0] == 1) == (SizesOf(right, {label})[0] == 1);
  });
  left = Keep(left, needed + shared);
  right = Keep(right, needed + shared);
  const Labels common = Filter(left.labels, [&](char label) { return Has(right.labels, label); });
  const Labels batch = Filter(common, [&](char label) { return Has(needed, label); });
  const Labels inner = Filter(common, [&](char label) { return !Has(needed, label); });
  const auto own = [&](char label) { return !Has(common, label); };
  const Labels rows = Filter(left.labels, own);
  const Labels columns = Filter(right.labels, own);

  // [batch..., own elements, inner elements]
  const auto matrices = [&](const Operand& operand, const Labels& outer) {
    Shape shape = SizesOf(operand, batch);
    shape.push_back(ElementCount(SizesOf(operand, outer)));
    shape.push_back(ElementCount(SizesOf(operand, inner)));
    return Reshape(Arrange(operand, batch + outer + inner), shape);
  };
  if (SizesOf(left, inner) != SizesOf(right, inner)) {
    Fail(ErrorCode::kInvalidInput, "the summed axes of {} and {} differ in size",
         ToString(left.value), ToString(right.value));
  }
  const Value product = MatMul(matrices(left, rows),
                               MoveAxis(matrices(right, columns), batch.size(), batch.size() + 1));
  Shape shape(product.shape().begin(), product.shape().end() - 2);
  for (const Shape& sizes : {SizesOf(left, rows), SizesOf(right, columns)}) {
    shape.insert(shape.end(), sizes.begin(), sizes.end());
  }
  return {Reshape(product, shape), batch + rows + columns};
}

std::vector<Operand> ReadOperands(Call& call, const std::string& terms) {
  std::vector<Operand> operands;
  size_t start = 0;
  for (const Value value : call.Inputs()) {
    const std::string term = terms.substr(start, terms.find(',', start) - start);
    start += term.size() + 1;
    const Labels labels =
        ExpandEllipsis(term, value.rank() - std::min(value.rank(), Filter(term, IsLetter).size()));
    if (labels.size() != value.rank()) {
      Fail(ErrorCode::kInvalidInput, "the term {} does not fit {}", Quote(term), ToString(value));
    }
    operands.push_back(WithoutRepeats({Widen(value), labels}));
  }
  return operands;
}

Results Einsum(Call& call) {
  std::string equation = call.String("equation", "");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::string terms = equation.substr(0, arrow);
  if (std::ranges::count(terms, ',') + 1 != std::ssize(call.Inputs())) {
    Fail(ErrorCode::kBadFile, "its equation does not have a term for each input");
  }
  const std::vector<Operand> operands = ReadOperands(call, terms);

  Labels all;
  size_t hidden = 0;
  for (const Operand& operand : operands) {
    all += operand.labels;
    hidden = std::max(hidden, operand.labels.size() - Filter(operand.labels, IsLetter).size());
  }
  // The terms are counted as written: a label that one of them repeats is summed too.
  Labels once = Filter(
      terms, [&](char label) { return IsLetter(label) && std::ranges::count(terms, label) == 1; });
  std::ranges::sort(once);
  const Labels result =
      ExpandEllipsis(arrow == Labels::npos ? "..." + once : equation.substr(arrow + 2), hidden);
  const auto is_sound = [&](char label) {
    return Has(all, label) && std::ranges::count(result, label) == 1;
  };
  if (!std::ranges::all_of(result, is_sound)) {
    Fail(ErrorCode::kBadFile, "the result of {} has a label that is repeated, or in no term",
         Quote(equation));
  }

  Operand total = operands[0];
  all.erase(0, total.labels.size());
  for (const Operand& operand : std::span(operands).subspan(1)) {
    all.erase(0, operand.labels.size());
    total = Contract(total, operand, all + result);
  }
  return Cast(Arrange(Keep(total, result), result), call.Input(0).dtype());
}

}  // namespace

const RuleTable kEinsumRules = {{"Einsum", Einsum}};

}  // namespace gconv::trace
