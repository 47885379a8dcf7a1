// The register tile behind every float32 matrix product. Include it after <hwy/highway.h>; the guard toggles, so that
// it is compiled once for each target.
#if defined(ORTOLAN_COMPUTE_MATRIX_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOLAN_COMPUTE_MATRIX_TILE_INL_H
#undef ORTOLAN_COMPUTE_MATRIX_TILE_INL_H
#else
#define ORTOLAN_COMPUTE_MATRIX_TILE_INL_H
#endif

#include <hwy/highway.h>

#include "base/checked.h"
#include "compute/lanes-inl.h"
#include "compute/matrix/float/pack.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {

inline constexpr int kTileLanes = HWY_LANES(float);
/// How many sums fit in registers beside the operands.
inline constexpr int kTileSums = HWY_TARGET == HWY_SSE4 || HWY_TARGET == HWY_AVX2 ? 12 : 24;
/// The shape for large products: 3 x 16 floats on SSE4, 6 x 16 on AVX2 and NEON, 6 x 64 on AVX-512.
inline constexpr int kTileVectors = HWY_TARGET == HWY_AVX2 ? 2 : 4;
inline constexpr int kTileRows = kTileSums / kTileVectors;
inline constexpr int kTileColumns = kTileVectors * kTileLanes;

/// `sum = MulAdd(a, b, sum)`. Left to itself, GCC reorders an unrolled loop's multiply-adds and picks forms of the
/// instruction that overwrite a factor; with every register taken, that ends in moves and spills.
template <class Vector>
HWY_INLINE void add_product(Vector& sum, Vector a, Vector b) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  // An operand that is a member would keep the whole tile in memory.
  auto raw = sum.raw;
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
  sum.raw = raw;
#elif HWY_ARCH_ARM_A64
  auto raw = sum.raw;
  asm volatile("fmla %0.4s, %1.4s, %2.4s" : "+w"(raw) : "w"(a.raw), "w"(b.raw));
  sum.raw = raw;
#else
  sum = MulAdd(a, b, sum);
#endif
}

struct AddProduct {
  template <class Vector>
  HWY_INLINE void operator()(Vector& sum, Vector a, Vector b) const {
    add_product(sum, a, b);
  }
};

/// Hides from the compiler where a pointer comes from. Otherwise GCC works out every address of an unrolled loop ahead,
/// runs out of registers, and parks the addresses in vector registers, whose moves take a port from the multiply-adds.
template <class T>
HWY_INLINE T* opaque(T* pointer) {
  asm volatile("" : "+r"(pointer));
  return pointer;
}

/// Call it for each vector of a float32 panel that a tile of `Rows` reads. A tall tile of 512-bit vectors takes a line
/// from the L2 cache every three cycles, which is more than some cores' own prefetchers bring.
template <int Rows>
HWY_INLINE void fetch_panel_ahead(const float* line) {
  if constexpr (kTileLanes == kPanelColumns && Rows >= kTileRows - 1) __builtin_prefetch(line + 4 * kPanelColumns);
}

/// `Rows` x `Vectors` sums in registers, with columns across the lanes. Each sum is one sequence of multiply-adds in
/// the order of the calls, so its bits do not depend on the tile's shape. Eight sums or more hide the latency of that
/// sequence. Keep a tile in a local variable, and mark a lambda that it calls `HWY_ATTR`.
template <int Rows, int Vectors = kTileVectors>
struct Tile {
  using Tag = hwy::HWY_NAMESPACE::ScalableTag<float>;
  using Vector = hwy::HWY_NAMESPACE::Vec<Tag>;

  Vector sums[Rows][Vectors];

  // NOLINTNEXTLINE(modernize-use-equals-default): on NEON, GCC would compile a defaulted one for the wrong target.
  HWY_INLINE Tile() {}

  /// Calls `visit(sum, row, column)` with a reference to each vector; `column` is that of its first lane.
  template <class Visit>
  HWY_INLINE void for_each(const Visit& visit) {
    ORTOLAN_UNROLL
    for (int64_t row = 0; row < Rows; ++row) {
      ORTOLAN_UNROLL
      for (int64_t v = 0; v < Vectors; ++v) visit(sums[row][v], row, v * kTileLanes);
    }
  }

  HWY_INLINE void clear() {
    for_each([](Vector& sum, int64_t, int64_t) HWY_ATTR { sum = Zero(Tag()); });
  }
  /// With a `row_stride` of 0, this and `add` take a bias.
  HWY_INLINE void load(const float* from, int64_t row_stride) {
    walk(from, row_stride, [](Vector& sum, const float* at) HWY_ATTR { sum = LoadU(Tag(), at); });
  }
  HWY_INLINE void add(const float* from, int64_t row_stride) {
    walk(from, row_stride, [](Vector& sum, const float* at) HWY_ATTR { sum = Add(sum, LoadU(Tag(), at)); });
  }
  HWY_INLINE void store(float* to, int64_t row_stride) {
    walk(to, row_stride, [](Vector& sum, float* at) HWY_ATTR { StoreU(sum, Tag(), at); });
  }

  /// Whether a sum is so small that a denormal addend would count, or that adding could give a denormal. Otherwise an
  /// addition has the same bits whether or not denormals are flushed.
  HWY_INLINE bool has_tiny_sum() {
    const Vector limit = Set(Tag(), 0x1p-100F);
    auto is_tiny = FirstN(Tag(), 0);
    for_each([&](Vector& sum, int64_t, int64_t) HWY_ATTR { is_tiny = Or(is_tiny, Lt(Abs(sum), limit)); });
    return !AllFalse(Tag(), is_tiny);
  }

  /// One step along the depth: adds the float `a(row)` times the vector `b(v)` to each sum.
  template <class A, class B, class Step = AddProduct>
  HWY_INLINE void multiply_add(const A& a, const B& b, Step step = {}) {
    // The shorter side is held in registers while the longer one passes through a single register.
    if constexpr (Vectors <= Rows) {
      Vector held[Vectors];
      ORTOLAN_UNROLL
      for (int64_t v = 0; v < Vectors; ++v) held[v] = b(v);
      ORTOLAN_UNROLL
      for (int64_t row = 0; row < Rows; ++row) {
        const Vector passing = Set(Tag(), a(row));
        ORTOLAN_UNROLL
        for (int64_t v = 0; v < Vectors; ++v) step(sums[row][v], passing, held[v]);
      }
    } else {
      Vector held[Rows];
      ORTOLAN_UNROLL
      for (int64_t row = 0; row < Rows; ++row) held[row] = Set(Tag(), a(row));
      ORTOLAN_UNROLL
      for (int64_t v = 0; v < Vectors; ++v) {
        const Vector passing = b(v);
        ORTOLAN_UNROLL
        for (int64_t row = 0; row < Rows; ++row) step(sums[row][v], held[row], passing);
      }
    }
  }

  /// `depth` steps: adds a[row * a_row_stride + k * a_depth_stride] * b[k * b_depth_stride + column] for each k.
  HWY_INLINE void accumulate(const float* a, int64_t a_row_stride, int64_t a_depth_stride, const float* b,
                             int64_t b_depth_stride, int64_t depth) {
#pragma GCC unroll 2
    for (int64_t k = 0; k < depth; ++k, a += a_depth_stride, b += b_depth_stride) {
      multiply_add([=](int64_t row) HWY_ATTR { return a[row * a_row_stride]; },
                   [=](int64_t v) HWY_ATTR { return LoadU(Tag(), b + v * kTileLanes); });
    }
  }

 private:
  /// Stepping one pointer from row to row takes half the instructions of computing each address.
  template <class Float, class Visit>
  HWY_INLINE void walk(Float* at, int64_t row_stride, const Visit& visit) {
    at = opaque(at);
    ORTOLAN_UNROLL
    for (int64_t row = 0; row < Rows; ++row, at += row_stride) {
      ORTOLAN_UNROLL
      for (int64_t v = 0; v < Vectors; ++v) visit(sums[row][v], at + v * kTileLanes);
    }
  }
};

/// Calls `body<Count>()` with the constant that equals `count`, which is 1 to `Most`: the way to an edge tile.
template <int Most, class Body>
HWY_INLINE void with_constant(int64_t count, const Body& body) {
  if constexpr (Most > 1) {
    if (count < Most) return with_constant<Most - 1>(count, body);
  }
  body.template operator()<Most>();
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
