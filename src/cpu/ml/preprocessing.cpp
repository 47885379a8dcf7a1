#include <algorithm>
#include <cmath>
#include <vector>

#include "compute/vectorized.h"
#include "cpu/ml/predictor.h"
#include "provider/attribute_checks.h"
#include "provider/registry.h"
#include "tensor/dispatch.h"

namespace ortolan::impl::cpu {
namespace {

/// Throws unless attribute `name`, which has `count` entries, has one for all features or one for each.
void expect_per_feature(const Inference& op, std::string_view name, int64_t count) {
  const Fact& table = op.input(0);
  if (count == 1 || !known_different(table.rank() == 0 ? 1 : table.dim(-1), count)) return;
  invalid_argument("input '{}' has shape {}, but attribute '{}' is for {} features. Give the columns it was fitted on.",
                   op.input_name(0), table.dims, name, count);
}

/// Sets each element of the output to `map(element, feature)`, where features count up to `width` again and again.
template <class From, class To, class Map>
void map_features(const Execution& op, int64_t width, Map map) {
  const auto* from = op.input(0).data<From>();
  auto* to = op.output().mutable_data<To>();
  parallel_for(op.threads(), op.input(0).size() / width, width, [=](int64_t begin, int64_t end) {
    const Map local = map;  // A copy that the stores cannot alias, so that the loops run on vectors.
    const From* row = from + begin * width;
    To* mapped = to + begin * width;
    const int64_t count = width;
    if (count == 1) {
      for (int64_t i = 0; i < end - begin; ++i) mapped[i] = local(row[i], 0);
      return;
    }
    for (; begin < end; ++begin, row += count, mapped += count) {
      for (int64_t i = 0; i < count; ++i) mapped[i] = local(row[i], i);
    }
  });
}

class Scaler final : public Kernel {
 public:
  explicit Scaler(NodeInfo& node)
      : Kernel({.overwrites = {0}}), offsets_(read(node, "offset", 0)), scales_(read(node, "scale", 1)) {
    if (offsets_.size() == 1) offsets_.resize(scales_.size(), offsets_[0]);
    if (scales_.size() == 1) scales_.resize(offsets_.size(), scales_[0]);
    expect_length("scale", scales_.size(), std::ssize(offsets_), "offset");
  }

  void infer(Inference& op) const override {
    expect_per_feature(op, "scale", std::ssize(scales_));
    op.set_output(0, ElementType::Float32, op.input(0).dims);
  }

  void execute(Execution& op) const override {
    dispatch<kFeatureTypes>(op.input(0).type(), [&]<class T>() {
      using Real = std::common_type_t<T, float>;
      map_features<T, float>(op, std::ssize(scales_),
                             [offsets = offsets_.data(), scales = scales_.data()](T x, int64_t i) {
                               return static_cast<float>((static_cast<Real>(x) - offsets[i]) * scales[i]);
                             });
    });
  }

 private:
  static std::vector<float> read(NodeInfo& node, std::string_view name, float neutral) {
    const std::span<const float> values = node.numbers(name);
    return values.empty() ? std::vector{neutral} : std::vector(values.begin(), values.end());
  }

  std::vector<float> offsets_;
  std::vector<float> scales_;
};

class Imputer final : public Kernel {
 public:
  explicit Imputer(NodeInfo& node)
      : Kernel({.overwrites = {0}}),
        imputed_(read_one_list(node, {"imputed_value_floats", "imputed_value_int64s"})),
        replaced_float_(node.number("replaced_value_float", 0)),
        replaced_integer_(node.integer("replaced_value_int64", 0)) {
    if (imputed_.size() == 0) invalid_graph("it has no imputed values. Give one, or one for each feature.");
  }

  void infer(Inference& op) const override {
    const Fact& table = op.input(0);
    const bool is_float = kNativeFloats.contains(table.type);
    const char* name = is_float ? "imputed_value_floats" : "imputed_value_int64s";
    if (is_float != (imputed_.type() == ElementType::Float32)) {
      invalid_graph("input '{}' has type {}, but the imputed values have type {}. Give them as '{}'.", op.input_name(0),
                    table.type, imputed_.type(), name);
    }
    expect_per_feature(op, name, imputed_.size());
    op.set_output(0, table.type, table.dims);
  }

  void execute(Execution& op) const override {
    dispatch<kFeatureTypes>(op.input(0).type(), [&]<class T>() {
      if constexpr (std::is_floating_point_v<T>) {
        const T replaced = replaced_float_;
        if (std::isnan(replaced)) return impute<T, float>(op, [](T x) { return std::isnan(x); });
        impute<T, float>(op, [replaced](T x) { return x == replaced; });
      } else {
        impute<T, int64_t>(op, [replaced = replaced_integer_](T x) { return x == replaced; });
      }
    });
  }

 private:
  template <class T, class Imputed, class Test>
  void impute(const Execution& op, Test is_missing) const {
    map_features<T, T>(op, imputed_.size(), [is_missing, imputed = imputed_.data<Imputed>()](T x, int64_t i) {
      const auto substitute = static_cast<T>(imputed[i]);
      return is_missing(x) ? substitute : x;
    });
  }

  Tensor imputed_;
  float replaced_float_;
  int64_t replaced_integer_;
};

class Binarizer final : public Kernel {
 public:
  explicit Binarizer(NodeInfo& node) : Kernel({.overwrites = {0}}), threshold_(node.number("threshold", 0)) {}

  void infer(Inference& op) const override { op.set_output(0, op.input(0).type, op.input(0).dims); }

  void execute(Execution& op) const override {
    dispatch<kFeatureTypes>(op.input(0).type(), [&]<class T>() {
      using Real = std::conditional_t<std::is_same_v<T, float>, float, double>;
      map_features<T, T>(op, 1, [threshold = Real{threshold_}](T x, int64_t /*feature*/) {
        return static_cast<Real>(x) > threshold ? T{1} : T{0};
      });
    });
  }

 private:
  float threshold_;
};

class Normalizer final : public Kernel {
 public:
  explicit Normalizer(NodeInfo& node)
      : Kernel({.overwrites = {0}}), norm_(node.choice("norm", {"MAX", "L1", "L2"}, Norm::Max)) {}

  void infer(Inference& op) const override {
    if (op.input(0).rank() != 1) op.expect_rank(0, 2, "[rows, features]");
    op.set_output(0, ElementType::Float32, op.input(0).dims);
  }

  void execute(Execution& op) const override {
    const Tensor& table = op.input(0);
    const int64_t width = table.dim(-1);
    dispatch<kFeatureTypes>(table.type(), [&]<class T>() {
      parallel_for(op.threads(), table.size() / width, 4 * width + 16, [&](int64_t begin, int64_t end) {
        compute::with_short_length(width, [&](auto known) {
          compute::vectorized([=, this, from = table.data<T>(), to = op.output().mutable_data<float>()] {
            for (int64_t row = begin; row < end; ++row) normalize(from + row * known, known, to + row * known);
          });
        });
      });
    });
  }

 private:
  enum class Norm : uint8_t { Max, L1, L2 };

  /// Folds a row with four accumulators, which hides the latency of each step.
  template <class T, class Term, class Combine>
  static double fold(const T* row, int64_t width, double start, Term term, Combine combine) {
    double a = start, b = start, c = start, d = start;
    const auto at = [&](int64_t i) { return term(static_cast<double>(row[i])); };
    int64_t i = 0;
    for (; i + 4 <= width; i += 4) {
      a = combine(a, at(i));
      b = combine(b, at(i + 1));
      c = combine(c, at(i + 2));
      d = combine(d, at(i + 3));
    }
    for (; i < width; ++i) a = combine(a, at(i));
    return combine(combine(a, b), combine(c, d));
  }

  template <class T>
  double norm_of(const T* row, int64_t width) const {
    const auto add = [](double a, double b) { return a + b; };
    const auto larger = [](double a, double b) { return std::max(a, b); };
    if (norm_ == Norm::Max) return fold(row, width, -HUGE_VAL, [](double x) { return x; }, larger);
    if (norm_ == Norm::L1) return fold(row, width, 0, [](double x) { return std::abs(x); }, add);
    return std::sqrt(fold(row, width, 0, [](double x) { return x * x; }, add));
  }

  template <class T>
  void normalize(const T* row, int64_t width, float* result) const {
    const double norm = norm_of(row, width);
    const double factor = norm == 0 ? 1 : 1 / norm;
    for (int64_t i = 0; i < width; ++i) result[i] = static_cast<float>(static_cast<double>(row[i]) * factor);
  }

  Norm norm_;
};

}  // namespace

void add_preprocessing_operators(Registry& registry) {
  registry.add(kMlDomain, "Scaler", since(1), {kFeatureTypes}, make<Scaler>);
  registry.add(kMlDomain, "Imputer", since(1), {kFeatureTypes}, make<Imputer>);
  registry.add(kMlDomain, "Binarizer", since(1), {kFeatureTypes}, make<Binarizer>);
  registry.add(kMlDomain, "Normalizer", since(1), {kFeatureTypes}, make<Normalizer>);
}

}  // namespace ortolan::impl::cpu
