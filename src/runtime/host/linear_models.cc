// Linear models, and support vector machines.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/text.h"
#include "runtime/host/scores.h"

namespace gconv::runtime {
namespace {

double InnerProduct(std::span<const double> a, std::span<const double> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

// The rows of a matrix, which are given end to end.
class Vectors {
 public:
  Vectors(std::vector<double> numbers, int64_t count, std::string_view name)
      : numbers_(std::move(numbers)), count_(count) {
    if (count < 1 || numbers_.empty() || std::ssize(numbers_) % count != 0) {
      Fail(ErrorCode::kBadFile, "its {} are not {} vectors of one length", name, count);
    }
  }

  int64_t size() const { return count_; }
  int64_t width() const { return std::ssize(numbers_) / count_; }
  std::span<const double> operator[](int64_t row) const {
    return std::span(numbers_).subspan(row * width(), width());
  }

 private:
  std::vector<double> numbers_;
  int64_t count_;
};

HostStep LinearModel(trace::Call& attributes, int64_t count, std::optional<Array> labels) {
  const Vectors weights(ReadNumbers(attributes, "coefficients"), count, "coefficients");
  std::vector<double> intercepts = ReadNumbers(attributes, "intercepts");
  const int64_t width = labels ? labels->shape[0] : count;
  if ((!intercepts.empty() && std::ssize(intercepts) != count) ||
      (width != count && (count != 1 || width != 2))) {
    Fail(ErrorCode::kBadFile, "it needs an intercept for each score, and a score for each label");
  }
  intercepts.resize(count);
  const Scorer scorer = [=, transform = ReadTransform(attributes)](auto features,
                                                                   std::span<double> scores) {
    for (int64_t i = 0; i < count; ++i) {
      scores[i] = InnerProduct(weights[i], features) + intercepts[i];
    }
    const int64_t label = width == count ? PositionOfLargest(scores) : scores[0] > 0 ? 1 : 0;
    if (width != count) {
      AddFirstClass(scores, transform == Transform::kNone);
    }
    Apply(transform, scores);
    return label;
  };
  return [=](const HostCall& call) {
    const FeatureRows rows(call.Input(0), weights.width(), weights.width());
    return ScoreRows(rows, width, labels ? &*labels : nullptr, scorer);
  };
}

HostStep LinearClassifier(const HostNode& host) {
  host.attributes.Ignore("multi_class");  // It says how the model was trained.
  const Array labels = ReadLabels(host.attributes, "classlabels_ints");
  const auto count = std::ssize(ReadNumbers(host.attributes, "intercepts"));
  return LinearModel(host.attributes, count > 0 ? count : labels.shape[0], labels);
}

HostStep LinearRegressor(const HostNode& host) {
  return LinearModel(host.attributes, host.attributes.Int("targets", 1), std::nullopt);
}

class Kernel {
 public:
  explicit Kernel(trace::Call& attributes) : parameters_(ReadNumbers(attributes, "kernel_params")) {
    constexpr auto kNames = std::to_array<std::string_view>({"LINEAR", "POLY", "RBF", "SIGMOID"});
    const std::string name = attributes.String("kernel_type", kNames[0]);
    const auto* found = std::ranges::find(kNames, name);
    if (found == kNames.end()) {
      Fail(ErrorCode::kUnsupported, "gconv does not know the kernel {}", Quote(name));
    }
    kind_ = static_cast<Kind>(found - kNames.begin());
    parameters_.resize(3);
  }

  double operator()(std::span<const double> a, std::span<const double> b) const {
    const double gamma = parameters_[0];
    if (kind_ == Kind::kLinear) {
      return InnerProduct(a, b);
    }
    if (kind_ == Kind::kRadial) {
      const auto square = [](double x, double y) { return (x - y) * (x - y); };
      return std::exp(-gamma *
                      std::inner_product(a.begin(), a.end(), b.begin(), 0.0, std::plus(), square));
    }
    const double affine = gamma * InnerProduct(a, b) + parameters_[1];
    return kind_ == Kind::kSigmoid ? std::tanh(affine) : std::pow(affine, parameters_[2]);
  }

  std::vector<double> WithEach(const Vectors& vectors, std::span<const double> features) const {
    std::vector<double> results(vectors.size());
    for (int64_t i = 0; i < vectors.size(); ++i) {
      results[i] = (*this)(vectors[i], features);
    }
    return results;
  }

 private:
  enum class Kind { kLinear, kPolynomial, kRadial, kSigmoid };

  std::vector<double> parameters_;  // Gamma, an offset and a degree.
  Kind kind_;
};

// Without support vectors, its coefficients are the one vector of a linear model.
HostStep SvmRegressor(const HostNode& host) {
  trace::Call& attributes = host.attributes;
  const int64_t count = attributes.Int("n_supports", 0);
  const std::vector<double> supports = ReadNumbers(attributes, "support_vectors");
  const std::vector<double> given = ReadNumbers(attributes, "coefficients");
  const Vectors vectors(count > 0 ? supports : given, std::max<int64_t>(count, 1), "vectors");
  const std::vector<double> weights = count > 0 ? given : std::vector{1.0};
  const std::vector<double> rho = ReadNumbers(attributes, "rho");
  if (std::ssize(weights) != vectors.size() || rho.empty()) {
    Fail(ErrorCode::kBadFile, "it needs a coefficient for each support vector, and a rho");
  }
  const Scorer scorer = [=, kernel = Kernel(attributes), transform = ReadTransform(attributes),
                         is_one_class = attributes.Flag("one_class")](auto features,
                                                                      std::span<double> scores) {
    scores[0] = rho[0] + (count > 0 ? InnerProduct(weights, kernel.WithEach(vectors, features))
                                    : InnerProduct(vectors[0], features));
    scores[0] = is_one_class ? (scores[0] > 0 ? 1 : -1) : scores[0];
    Apply(transform, scores);
    return 0;
  };
  return [=](const HostCall& call) {
    return ScoreRows({call.Input(0), vectors.width(), vectors.width()}, 1, nullptr, scorer);
  };
}

// The probabilities of the classes that best explain those of each against each other, `wins`. This
// is the second method of Wu, Lin and Weng (2004), which stops where libsvm's does.
void Couple(const std::vector<std::vector<double>>& wins, std::span<double> p) {
  const size_t count = p.size();
  std::vector q(count, std::vector<double>(count));
  for (size_t i = 0; i < count; ++i) {
    for (size_t j = 0; j < count; ++j) {
      q[i][i] += wins[j][i] * wins[j][i];
      q[i][j] -= wins[j][i] * wins[i][j];
    }
  }
  std::ranges::fill(p, 1.0 / static_cast<double>(count));
  const auto objective = [&] {
    double total = 0;
    for (size_t i = 0; i < count; ++i) {
      total += p[i] * InnerProduct(q[i], p);
    }
    return total;
  };
  const auto has_converged = [&] {
    const double level = objective();
    return std::ranges::all_of(q, [&](auto& row) {
      return std::abs(InnerProduct(row, p) - level) < 0.005 / static_cast<double>(count);
    });
  };
  for (int iteration = 0; iteration < 100 && !has_converged(); ++iteration) {
    for (size_t i = 0; i < count; ++i) {
      const double step = (objective() - InnerProduct(q[i], p)) / q[i][i];
      p[i] += step;
      std::ranges::for_each(p, [&](double& each) { each /= 1 + step; });
    }
  }
}

// Each pair of classes has a machine, which gives one of them a vote.
class SvmClassifier {
 public:
  explicit SvmClassifier(trace::Call& attributes)
      : labels_(ReadLabels(attributes, "classlabels_ints")),
        classes_(labels_.shape[0]),
        starts_(StartsOf(attributes)),
        vectors_(ReadNumbers(attributes, "support_vectors"), starts_.back(), "support vectors"),
        weights_(ReadNumbers(attributes, "coefficients"), classes_ - 1, "coefficients"),
        rho_(ReadNumbers(attributes, "rho")),
        slopes_(ReadNumbers(attributes, "prob_a")),
        offsets_(ReadNumbers(attributes, "prob_b")),
        kernel_(attributes),
        transform_(ReadTransform(attributes)) {
    if (std::ssize(starts_) != classes_ + 1 || weights_.width() != vectors_.size() ||
        std::ssize(rho_) != classes_ * (classes_ - 1) / 2 || slopes_.size() != offsets_.size() ||
        (!slopes_.empty() && slopes_.size() != rho_.size())) {
      Fail(ErrorCode::kBadFile, "its vectors, coefficients and pairs do not fit its {} classes",
           classes_);
    }
  }

  std::vector<Slot> operator()(const HostCall& call) const {
    const int64_t width = slopes_.empty() && classes_ > 2 ? std::ssize(rho_) : classes_;
    return ScoreRows({call.Input(0), vectors_.width(), vectors_.width()}, width, &labels_,
                     std::bind_front(&SvmClassifier::Score, this));
  }

 private:
  static Shape StartsOf(trace::Call& attributes) {
    Shape starts = {0};
    for (const int64_t count : attributes.Ints("vectors_per_class").value_or(Shape())) {
      starts.push_back(starts.back() + std::clamp<int64_t>(count, 0, INT32_MAX));
    }
    if (starts.back() == 0) {
      Fail(ErrorCode::kUnsupported, "gconv needs it to have support vectors");
    }
    return starts;
  }

  int64_t Score(std::span<const double> features, std::span<double> scores) const {
    constexpr double kLeastProbability = 1e-7;
    const std::vector<double> similarities = kernel_.WithEach(vectors_, features);
    const auto part = [&](int64_t own, int64_t row) {
      const auto range = [&](std::span<const double> all) {
        return all.subspan(starts_[own], starts_[own + 1] - starts_[own]);
      };
      return InnerProduct(range(weights_[row]), range(similarities));
    };
    std::vector<double> votes(classes_);
    std::vector wins(slopes_.empty() ? 0 : classes_, votes);
    for (int64_t i = 0, pair = 0; i < classes_; ++i) {
      for (int64_t j = i + 1; j < classes_; ++j, ++pair) {
        const double decision = part(i, j - 1) + part(j, i) + rho_[pair];
        ++votes[decision > 0 ? i : j];
        if (wins.empty()) {
          scores[pair] = decision;
          continue;
        }
        const double chance = 1 / (1 + std::exp(decision * slopes_[pair] + offsets_[pair]));
        wins[i][j] = std::clamp(chance, kLeastProbability, 1 - kLeastProbability);
        wins[j][i] = 1 - wins[i][j];
      }
    }
    if (!wins.empty()) {
      Couple(wins, scores);
    } else if (classes_ == 2) {
      AddFirstClass(scores, false);
    }
    Apply(transform_, scores);
    return PositionOfLargest(votes);
  }

  Array labels_;
  int64_t classes_;
  Shape starts_;  // Of each class's support vectors, and then their end.
  Vectors vectors_;
  Vectors weights_;
  std::vector<double> rho_;  // For each pair, as are the next two, which are Platt's scaling.
  std::vector<double> slopes_;
  std::vector<double> offsets_;
  Kernel kernel_;
  Transform transform_;
};

}  // namespace

const HostTable kLinearModelSteps = {
    {"LinearClassifier", LinearClassifier, 1, kMlDomain},
    {"LinearRegressor", LinearRegressor, 1, kMlDomain},
    {"SVMClassifier", [](const HostNode& host) { return HostStep(SvmClassifier(host.attributes)); },
     1, kMlDomain},
    {"SVMRegressor", SvmRegressor, 1, kMlDomain},
};

}  // namespace gconv::runtime
