// Lowers einsum to matmuls. ONNX's Einsum broadcasts less than PyTorch's, and fewer
// runtimes have it.

#include <algorithm>
#include <cctype>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/ranges.h"
#include "base/text.h"
#include "lower/rearrange.h"
#include "lower/reduce.h"
#include "lower/rules/rules.h"

namespace gconv::lower {
namespace {

// A label for each axis: a letter's code, or for an axis under "..." its place from the last of
// those, which is negative.
using Labels = std::vector<int64_t>;

struct Term {
  Value value;
  Labels labels;
};

int64_t IndexOf(int64_t label, const Labels& labels) {
  return std::ranges::find(labels, label) - labels.begin();
}

bool Contains(const Labels& labels, int64_t label) {
  return IndexOf(label, labels) < std::ssize(labels);
}

Labels JoinLabels(const std::vector<Labels>& parts) {
  Labels all;
  for (const Labels& part : parts) {
    all.insert(all.end(), part.begin(), part.end());
  }
  return all;
}

Labels Intersection(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](int64_t label) { return !Contains(others, label); });
  return labels;
}

Labels Without(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](int64_t label) { return Contains(others, label); });
  return labels;
}

Shape IndicesOf(const Labels& some, const Labels& labels) {
  return MapTo<int64_t>(some, [&](int64_t label) { return IndexOf(label, labels); });
}

// Takes the diagonal of each repeated label, and drops the axes of size 1, which may broadcast.
Term Simplify(Term term) {
  Labels& labels = term.labels;
  for (int64_t axis = 0; axis < std::ssize(labels);) {
    const int64_t label = labels[axis];
    if (term.value.size(axis) == 1) {
      term.value = Squeeze(term.value, {axis});
      labels.erase(labels.begin() + axis);
    } else if (const int64_t first = IndexOf(label, labels); first < axis) {
      term.value = MoveAxis(Diagonal(term.value, first, axis), -1, first);
      labels.erase(labels.begin() + axis);
    } else {
      ++axis;
    }
  }
  return term;
}

Term SumAllBut(const Term& term, const Labels& kept) {
  const Shape axes = IndicesOf(Without(term.labels, kept), term.labels);
  return {Sum(term.value, axes, false), Intersection(term.labels, kept)};
}

std::vector<Value> SizesFor(const Term& term, const Labels& labels) {
  return SizesOf(term.value, IndicesOf(labels, term.labels));
}

Value AsMatrices(const Term& term, const Labels& batch, const Labels& rows, const Labels& columns) {
  std::vector<Value> sizes = SizesFor(term, batch);
  sizes.push_back(Product(term.value.emitter(), SizesFor(term, rows)));
  sizes.push_back(Product(term.value.emitter(), SizesFor(term, columns)));
  return Reshape(Transpose(term.value, IndicesOf(JoinLabels({batch, rows, columns}), term.labels)),
                 sizes);
}

// A dynamic size may turn out to be 1, and is then repeated to match the other term's.
Value Matched(const Term& term, const Term& other, const Labels& labels) {
  std::vector<Value> sizes(term.labels.size(), Int(term.value.emitter(), 1));
  for (const int64_t label : labels) {
    if (const int64_t axis = IndexOf(label, term.labels); !term.value.size(axis)) {
      sizes[axis] = SizeOf(other.value, IndexOf(label, other.labels));
    }
  }
  return Expand(term.value, sizes);
}

// Multiplies two terms, summing over each label that is not kept.
Term Contract(Term a, Term b, const Labels& kept) {
  a = SumAllBut(a, JoinLabels({kept, b.labels}));
  b = SumAllBut(b, JoinLabels({kept, a.labels}));
  const Labels shared = Intersection(a.labels, b.labels);
  const Labels batch = Intersection(shared, kept);
  const Labels inner = Without(shared, kept);
  const Labels rows = Without(a.labels, shared);
  const Labels columns = Without(b.labels, shared);
  a.value = Matched(a, b, inner);
  b.value = Matched(b, a, inner);
  const Value left = AsMatrices(a, batch, rows, inner);
  const Value product = Op("MatMul", {left, AsMatrices(b, batch, inner, columns)});
  const Value split = SplitAxis(product, -1, SizesFor(b, columns));
  return {SplitAxis(split, std::ssize(batch), SizesFor(a, rows)),
          JoinLabels({batch, rows, columns})};
}

Value ContractAll(const std::vector<Term>& terms, const Labels& output) {
  Term result = Simplify(terms[0]);
  for (size_t i = 1; i < terms.size(); ++i) {
    Labels kept = output;
    for (size_t later = i + 1; later < terms.size(); ++later) {
      kept = JoinLabels({Without(kept, terms[later].labels), terms[later].labels});
    }
    result = Contract(result, Simplify(terms[i]), kept);
  }
  result = SumAllBut(result, output);
  const Value ordered =
      Transpose(result.value, IndicesOf(Intersection(output, result.labels), result.labels));
  return Unsqueeze(ordered, IndicesOf(Without(output, result.labels), output));
}

// The labels of one subscript, where "..." stands for `ellipsis_rank` axes.
Labels ParseSubscript(std::string_view text, int64_t ellipsis_rank) {
  Labels labels;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text.substr(i).starts_with("...") && text.find('.') == i) {
      for (int64_t label = -ellipsis_rank; label < 0; ++label) {
        labels.push_back(label);
      }
      i += 2;
    } else if (const auto letter = static_cast<unsigned char>(text[i]); std::isalpha(letter) != 0) {
      labels.push_back(letter);
    } else {
      Fail(ErrorCode::kBadFile, "{} is not a subscript", Quote(text));
    }
  }
  return labels;
}

Results Einsum(Call& call) {
  std::string equation = call.String(0, "equation");
  std::erase(equation, ' ');
  const std::vector<Value> operands = call.Tensors(1, "tensors");
  call.Ignore(kKeyword, "path");
  const auto require = [&](bool holds) {
    if (!holds) {
      Fail(ErrorCode::kBadFile, "the equation {} does not fit its operands", Quote(equation));
    }
  };
  const size_t arrow = equation.find("->");
  std::string_view rest = std::string_view(equation).substr(0, arrow);
  require(std::ranges::count(rest, ',') + 1 == std::ssize(operands));

  std::vector<Term> terms;
  Labels all;
  int64_t max_ellipsis_rank = 0;
  for (const Value operand : operands) {
    const std::string_view text = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(text.size() + 1, rest.size()));
    const int64_t ellipsis_rank = operand.rank() - std::ssize(ParseSubscript(text, 0));
    const Labels labels = ParseSubscript(text, ellipsis_rank);
    require(std::ssize(labels) == operand.rank());
    terms.push_back({operand, labels});
    all.insert(all.end(), labels.begin(), labels.end());
    max_ellipsis_rank = std::max(max_ellipsis_rank, ellipsis_rank);
  }

  const bool is_explicit = arrow != std::string::npos;
  Labels output =
      ParseSubscript(is_explicit ? equation.substr(arrow + 2) : "...", max_ellipsis_rank);
  for (int64_t letter = 'A'; letter <= 'z' && !is_explicit; ++letter) {
    if (std::ranges::count(all, letter) == 1) {
      output.push_back(letter);
    }
  }
  for (const int64_t label : output) {
    require(Contains(all, label) && std::ranges::count(output, label) == 1);
  }
  return ContractAll(terms, output);
}

Results TensorDot(Call& call) {
  const Value a = call.Self();
  const Value b = call.Tensor(1, "other");
  const Shape axes_a = call.Ints(2, "dims_self");
  const Shape axes_b = call.Ints(3, "dims_other");
  if (axes_a.size() != axes_b.size()) {
    Fail(ErrorCode::kBadFile, "the axes {} and {} do not pair", ToString(axes_a), ToString(axes_b));
  }
  const Labels labels_a = AxesFrom(a);
  Labels labels_b = infer::AxisRange(a.rank(), a.rank() + b.rank());
  for (size_t i = 0; i < axes_a.size(); ++i) {
    labels_b[Axis(axes_b[i], b.rank())] = Axis(axes_a[i], a.rank());
  }
  return ContractAll({{a, labels_a}, {b, labels_b}},
                     JoinLabels({Without(labels_a, labels_b), Without(labels_b, labels_a)}));
}

}  // namespace

std::vector<RuleRow> EinsumRules() {
  return {
      {"einsum", Einsum},
      {"tensordot", TensorDot},
  };
}

}  // namespace gconv::lower
