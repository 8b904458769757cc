#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "runtime/host/steps.h"

// What the classical models of ai.onnx.ml share: rows of features in, and rows of scores out. Where
// the specification is silent, they follow onnxruntime, which converters are tested against.

namespace gconv::runtime {

// The values are those of TreeEnsemble's attribute.
enum class Transform { kNone, kSoftmax, kLogistic, kSoftmaxZero, kProbit };

// Reads the string attribute `post_transform`.
Transform ReadTransform(trace::Call& attributes);
void Apply(Transform transform, std::span<double> scores);

// An attribute that is a list of floats, or the tensor `NAME_as_tensor`. Empty if it is absent.
std::vector<double> ReadNumbers(trace::Call& attributes, std::string_view name,
                                std::string_view tensor_name = "");

// A classifier's labels, which are strings or else the integers of this attribute.
Array ReadLabels(trace::Call& attributes, std::string_view integers_name);

class FeatureRows {
 public:
  // A vector is one row. Throws kInvalidInput unless each has from `least` to `most` numbers.
  FeatureRows(const Array& x, int64_t least, int64_t most);

  int64_t size() const { return count_; }
  std::span<const double> operator[](int64_t row) const {
    return std::span(numbers_).subspan(row * width_, width_);
  }

 private:
  int64_t count_;
  int64_t width_;
  std::vector<double> numbers_;
};

// Fills in one row's scores from its features. A classifier returns the position of its label.
using Scorer = std::function<int64_t(std::span<const double> features, std::span<double> scores)>;

// Returns the labels, if there are any, and then the scores.
std::vector<Slot> ScoreRows(const FeatureRows& rows, int64_t width, const Array* labels,
                            const Scorer& scorer, DType dtype = DType::kFloat32);

// Makes the first of two scores, which is the only one so far, that of the second class.
void AddFirstClass(std::span<double> scores, bool is_probability);

int64_t PositionOfLargest(std::span<const double> scores);

}  // namespace gconv::runtime
