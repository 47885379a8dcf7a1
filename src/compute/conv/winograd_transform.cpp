#include "compute/conv/winograd_transform.h"

#include <algorithm>
#include <array>

#include "compute/matrix/float/pack.h"
#include "compute/simd.h"

#define HWY_TARGET_INCLUDE "compute/conv/winograd_transform.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/lanes-inl.h"
#include "compute/matrix/float/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
using Matrix = std::array<std::array<float, kMostWinogradPoints>, kMostWinogradPoints>;

/// The points are 0, then pairs of opposites, which share their even and odd parts, and last of all infinity.
/// Their powers are exact in float32, and among such points these amplify rounding nearly the least.
constexpr double point(int points, int index) {
  const std::array magnitudes{0.0, 1.0, points == 6 ? 1.75 : 2.0, 0.5, 0.75};
  return magnitudes[(index + 1) / 2] * (index % 2 == 1 ? 1 : -1);
}

/// Row `i` holds the coefficients of the polynomial that vanishes at every finite point but `i`.
constexpr Matrix input_matrix(int points) {
  Matrix matrix{};
  for (int i = 0; i < points; ++i) {
    std::array<double, kMostWinogradPoints> product{1};
    for (int j = 0; j + 1 < points; ++j) {
      if (j == i) continue;
      for (int k = points - 1; k >= 0; --k) product[k] = (k > 0 ? product[k - 1] : 0) - point(points, j) * product[k];
    }
    for (int k = 0; k < points; ++k) matrix[i][k] = static_cast<float>(product[k]);
  }
  return matrix;
}

template <int Points>
constexpr Matrix kInputMatrix = input_matrix(Points);

/// The inverse of each of those polynomials at its own point. Scaling the inputs spares the weights, which are
/// transformed more often; folding it into the matrix would round the factors of sums that cancel.
template <int Points>
constexpr std::array<float, Points> kInputScales = [] {
  std::array<float, Points> scales{};
  for (int i = 0; i < Points; ++i) {
    double scale = 1;
    for (int j = 0; i + 1 < Points && j + 1 < Points; ++j) scale /= j == i ? 1 : point(Points, i) - point(Points, j);
    scales[i] = static_cast<float>(scale);
  }
  return scales;
}();

/// Row `i` evaluates a polynomial of `terms` terms at point `i`.
constexpr Matrix evaluation_matrix(int points, int terms) {
  Matrix matrix{};
  for (int i = 0; i + 1 < points; ++i) {
    double power = 1;
    for (int k = 0; k < terms; ++k, power *= point(points, i)) matrix[i][k] = static_cast<float>(power);
  }
  matrix[points - 1][terms - 1] = 1;
  return matrix;
}

template <int Points, int Terms>
constexpr Matrix kPowers = evaluation_matrix(Points, Terms);

/// A sum of multiples. Its factors are known once the loops around it are unrolled, so 0 and 1 then cost nothing.
class Sum {
 public:
  HWY_INLINE Sum() : total_(hn::Zero(Floats())) {}

  HWY_INLINE void add(float factor, Vector term) {
    if (factor == 0) return;
    if (factor == 1) {
      total_ = empty_ ? term : hn::Add(total_, term);
    } else if (factor == -1 && !empty_) {
      total_ = hn::Sub(total_, term);
    } else {
      const Vector scale = hn::Set(Floats(), factor);
      total_ = empty_ ? hn::Mul(scale, term) : hn::MulAdd(scale, term, total_);
    }
    empty_ = false;
  }
  HWY_INLINE Vector total() const { return total_; }

 private:
  Vector total_;
  bool empty_ = true;
};

/// The terms from `first` on in steps of `step`, times that row of the matrix; the highest first, whose factor is
/// often 1.
template <int Terms>
HWY_INLINE Vector dot(const Matrix& matrix, int row, const Vector* terms, int first, int step) {
  Sum sum;
  ORTOLAN_UNROLL
  for (int k = Terms - 1; k >= 0; --k) {
    if (k % step == first) sum.add(matrix[row][k], terms[k]);
  }
  return sum.total();
}

template <int Points, int Terms, class Put>
HWY_INLINE void evaluate(const Matrix& matrix, const Vector* terms, const Put& put) {
  put(0, dot<Terms>(matrix, 0, terms, 0, 1));
  ORTOLAN_UNROLL
  for (int i = 1; i + 1 < Points; i += 2) {
    const Vector even = dot<Terms>(matrix, i, terms, 0, 2);
    const Vector odd = dot<Terms>(matrix, i, terms, 1, 2);
    put(i, hn::Add(even, odd));
    put(i + 1, hn::Sub(even, odd));
  }
  put(Points - 1, dot<Terms>(matrix, Points - 1, terms, 0, 1));
}

/// Calls `apply(terms, put)` for each vector of a sweep, whose runs are at least one vector long.
template <int Terms, class Apply>
HWY_INLINE void for_each_vector(const Sweep& sweep, const Apply& apply) {
  const float* from[Terms];
  ORTOLAN_UNROLL
  for (int64_t k = 0; k < Terms; ++k)
    from[k] = sweep.rows != nullptr ? sweep.rows[k] : sweep.from + k * sweep.from_stride;
  const int64_t last = sweep.length - kTileLanes;
  const int64_t to_stride = sweep.to_stride;
  for (int64_t repeat = 0; repeat < sweep.repeats; ++repeat) {
    const int64_t from_offset = repeat * sweep.from_step;
    float* const to = sweep.to + repeat * sweep.to_step;
    for (int64_t next = 0; next < last + kTileLanes; next += kTileLanes) {
      const int64_t x = std::min(next, last);
      Vector terms[Terms];
      ORTOLAN_UNROLL
      for (int k = 0; k < Terms; ++k) terms[k] = hn::LoadU(Floats(), from[k] + from_offset + x);
      apply(terms, [=](int64_t i, Vector value) HWY_ATTR { hn::StoreU(value, Floats(), to + i * to_stride + x); });
    }
  }
}

/// The taps from `Index` on in steps of the stride, and the points at which they meet their inputs. A lone tap gains
/// nothing from a transform, so its points are the inputs themselves.
template <int Outputs, int AllTaps, int Stride, int Index>
struct Phase {
  static constexpr int kTaps = (AllTaps - Index + Stride - 1) / Stride;
  static constexpr int kPoints = Outputs + kTaps - 1;
  static constexpr int kFirstPoint = Index * (Outputs - 1 + (AllTaps + Stride - 1) / Stride);
  static_assert(Stride <= 2 && (kTaps == 1 || kPoints % 2 == 0));

  static constexpr bool has(int64_t point) { return point >= kFirstPoint && point < kFirstPoint + kPoints; }

  /// `inputs` are those of all phases.
  template <class Put>
  HWY_INLINE static void transform_input(const Vector* inputs, const Put& put) {
    Vector own[kPoints];
    ORTOLAN_UNROLL
    for (int i = 0; i < kPoints; ++i) own[i] = inputs[Index + i * Stride];
    if constexpr (kTaps == 1) {
      ORTOLAN_UNROLL
      for (int i = 0; i < kPoints; ++i) put(kFirstPoint + i, own[i]);
    } else {
      evaluate<kPoints, kPoints>(kInputMatrix<kPoints>, own, [&](int64_t i, Vector value) HWY_ATTR {
        Sum scaled;
        scaled.add(kInputScales<kPoints>[i], value);
        put(kFirstPoint + i, scaled.total());
      });
    }
  }

  /// Adds this phase's share of output `k`. `products` are those of all phases.
  HWY_INLINE static void add_to_output(int k, const Vector* products, Sum& sum) {
    products += kFirstPoint;
    if constexpr (kTaps == 1) {
      sum.add(1, products[k]);
    } else {
      static constexpr const Matrix& kMatrix = kPowers<kPoints, Outputs>;
      sum.add(kMatrix[0][k], products[0]);
      ORTOLAN_UNROLL
      for (int i = 1; i + 1 < kPoints; i += 2) {
        sum.add(kMatrix[i][k],
                k % 2 == 0 ? hn::Add(products[i], products[i + 1]) : hn::Sub(products[i], products[i + 1]));
      }
      sum.add(kMatrix[kPoints - 1][k], products[kPoints - 1]);
    }
  }

  /// `weight(address)` gives a tap; those of all phases lie `tap_stride` apart.
  template <class Weight, class Put>
  HWY_INLINE static void evaluate_taps(const Weight& weight, const float* from, int64_t tap_stride, const Put& put) {
    Vector taps[kTaps];
    ORTOLAN_UNROLL
    for (int64_t k = 0; k < kTaps; ++k) taps[k] = weight(from + (Index + k * Stride) * tap_stride);
    if constexpr (kTaps == 1) {
      ORTOLAN_UNROLL
      for (int i = 0; i < kPoints; ++i) put(kFirstPoint + i, taps[0]);
    } else {
      evaluate<kPoints, kTaps>(kPowers<kPoints, kTaps>, taps,
                               [&](int64_t i, Vector value) HWY_ATTR { put(kFirstPoint + i, value); });
    }
  }

  /// Calls `body(weight)`, where `weight(from)` evaluates at `row_point`, which is one of this phase's, the column of a
  /// square kernel that starts at `from`.
  template <class Body>
  HWY_INLINE static void with_column_evaluated(int64_t row_point, int64_t row_stride, const Body& body) {
    const int64_t own = row_point - kFirstPoint;
    const int64_t last = (Index + (kTaps - 1) * Stride) * row_stride;
    if (kTaps == 1 || own == 0 || own == kPoints - 1) {
      const int64_t offset = own == 0 ? Index * row_stride : last;
      return body([=](const float* from) HWY_ATTR { return hn::LoadU(Floats(), from + offset); });
    }
    const Vector x = hn::Set(Floats(), kPowers<kPoints, 2>[own][1]);
    body([=](const float* from) HWY_ATTR {
      Vector sum = hn::LoadU(Floats(), from + last);
      ORTOLAN_UNROLL
      for (int64_t row = kTaps - 2; row >= 0; --row)
        sum = hn::MulAdd(sum, x, hn::LoadU(Floats(), from + (Index + row * Stride) * row_stride));
      return sum;
    });
  }
};

template <class... Phases>
HWY_FLATTEN void transform_input(const Sweep& sweep) {
  for_each_vector<(Phases::kPoints + ...)>(
      sweep, [](const Vector* inputs, const auto& put) HWY_ATTR { (Phases::transform_input(inputs, put), ...); });
}

template <int Outputs, class... Phases>
HWY_FLATTEN void transform_output(const Sweep& sweep) {
  for_each_vector<(Phases::kPoints + ...)>(sweep, [](const Vector* products, const auto& put) HWY_ATTR {
    ORTOLAN_UNROLL
    for (int k = 0; k < Outputs; ++k) {
      Sum sum;
      (Phases::add_to_output(k, products, sum), ...);
      put(k, sum.total());
    }
  });
}

template <class... Phases>
HWY_FLATTEN void transform_weights(const Sweep& sweep, int64_t row_point) {
  const Sweep own = sweep;
  const auto evaluate_row = [&](const auto& weight) HWY_ATTR {
    for (int64_t x = 0; x < own.length; x += kTileLanes) {
      const auto put = [&](int64_t i, Vector value)
                           HWY_ATTR { hn::StoreU(value, Floats(), own.to + i * own.to_stride + x); };
      (Phases::evaluate_taps(weight, own.from + x, own.from_stride, put), ...);
    }
  };
  const int64_t row_stride = (Phases::kTaps + ...) * own.from_stride;
  ((Phases::has(row_point) ? Phases::with_column_evaluated(row_point, row_stride, evaluate_row) : void()), ...);
}

/// For a transform of one phase.
template <class Only, int Points = Only::kPoints>
HWY_FLATTEN void multiply_few_tiles(const FewTileProduct& given) {
  constexpr int64_t kTiles = FewTileProduct::kTiles;
  const FewTileProduct product = given;
  Tile<Points, kTiles> tile;
  const auto for_each_sum = [&](const auto& visit) HWY_ATTR {
    tile.for_each([&](Vector& sum, int64_t point, int64_t lane) HWY_ATTR {
      visit(sum, product.sums + point * product.sum_point_stride + lane / kTileLanes * product.sum_tile_stride);
    });
  };
  tile.clear();
  if (product.accumulates) for_each_sum([](Vector& sum, float* at) HWY_ATTR { sum = hn::LoadU(Floats(), at); });
  Only::with_column_evaluated(product.row_point, Only::kTaps * product.tap_stride, [&](const auto& weight) HWY_ATTR {
    for (int64_t k = 0; k < product.depth; ++k) {
      __builtin_prefetch(product.upcoming + k * kPanelColumns, 0, 2);
      __builtin_prefetch(product.upcoming + k * kPanelColumns + product.tap_stride, 0, 2);
      const float* inputs = product.inputs + k;
      const auto multiply = [&](int64_t point, Vector value) HWY_ATTR {
        // Keeps GCC from giving each input a pointer of its own, for which there are no registers.
        asm("" : "+r"(inputs));
        ORTOLAN_UNROLL
        for (int64_t i = 0; i < kTiles; ++i) {
          add_product(tile.sums[point][i], hn::Set(Floats(), inputs[i * product.input_tile_stride]), value);
        }
        inputs += product.input_point_stride;
      };
      Only::evaluate_taps(weight, product.weights + k * kPanelColumns, product.tap_stride, multiply);
    }
  });
  if (product.bias != nullptr) {
    ORTOLAN_UNROLL
    for (Vector& sum : tile.sums[WinogradTransform::kUnitPoint]) sum = hn::Add(sum, hn::LoadU(Floats(), product.bias));
  }
  for_each_sum([](Vector& sum, float* at) HWY_ATTR { hn::StoreU(sum, Floats(), at); });
}

template <int Outputs, int Taps, int Stride, int... Index>
constexpr WinogradTransform transform_of_phases() {
  return {Outputs,
          Taps,
          Stride,
          (Outputs - 1) * Stride + Taps,
          transform_input<Phase<Outputs, Taps, Stride, Index>...>,
          transform_output<Outputs, Phase<Outputs, Taps, Stride, Index>...>,
          transform_weights<Phase<Outputs, Taps, Stride, Index>...>};
}

template <int Outputs, int Taps>
constexpr WinogradTransform transform_for() {
  using Only = Phase<Outputs, Taps, 1, 0>;
  WinogradTransform transform = transform_of_phases<Outputs, Taps, 1, 0>();
  if constexpr (Taps == 3 && Only::kPoints * FewTileProduct::kTiles <= kTileSums) {
    transform.multiply_few_tiles = multiply_few_tiles<Only>;
  }
  return transform;
}

template <int Outputs, int Taps>
constexpr WinogradTransform strided_transform_for() {
  return transform_of_phases<Outputs, Taps, 2, 0, 1>();
}

}  // namespace

std::span<const WinogradTransform> winograd_transforms() {
  static constexpr std::array kAll{
      transform_for<5, 2>(),         transform_for<2, 3>(),         transform_for<4, 3>(),
      transform_for<6, 3>(),         transform_for<5, 4>(),         transform_for<2, 5>(),
      transform_for<4, 5>(),         transform_for<5, 6>(),         transform_for<2, 7>(),
      transform_for<4, 7>(),         strided_transform_for<3, 3>(), strided_transform_for<5, 3>(),
      strided_transform_for<3, 4>(), strided_transform_for<5, 4>()};
  return kAll;
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

std::span<const WinogradTransform> winograd_transforms() { return ORTOLAN_SIMD(winograd_transforms)(); }

}  // namespace ortolan::impl::compute
#endif
