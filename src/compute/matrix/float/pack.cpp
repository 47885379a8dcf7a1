#include "compute/matrix/float/pack.h"

#include <algorithm>
#include <cstring>

#include "base/function_ref.h"
#include "compute/simd.h"
#include "memory/scratch.h"
#include "tensor/half.h"
#define HWY_TARGET_INCLUDE "compute/matrix/float/pack.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/matrix/float/transpose-inl.h"
#include "compute/matrix/float/widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

using FloatTag = hn::ScalableTag<float>;
using WordTag = hn::ScalableTag<uint32_t>;
using HalfWordTag = hn::Rebind<uint16_t, FloatTag>;
constexpr int64_t kStep = HWY_LANES(float);

/// The part of a panel from row `first` on, element by element. `T` only gives the size.
template <class T>
void gather_panel(const T* from, int64_t row_stride, int64_t column_stride, int64_t first, int64_t depth,
                  int64_t columns, T* to) {
  if (columns < kPanelColumns) std::fill(to + first * kPanelColumns, to + depth * kPanelColumns, T{});
  for (int64_t k = first; k < depth; ++k) {
    if (column_stride == 1 && columns == kPanelColumns) {
      std::memcpy(to + k * kPanelColumns, from + k * row_stride, kPanelColumns * sizeof(T));
      continue;
    }
    for (int64_t column = 0; column < columns; ++column) {
      std::memcpy(to + k * kPanelColumns + column, from + k * row_stride + column * column_stride, sizeof(T));
    }
  }
}

/// A few rows at a time cross all panels, so that the source is read as a few streams.
void copy_panels(const MatrixView& from, int64_t depth, int64_t columns, float* to, int64_t panel_stride) {
  constexpr int64_t kRows = 8;
  const FloatTag d;
  for (int64_t top = 0; top < depth; top += kRows) {
    const int64_t rows = std::min(kRows, depth - top);
    for (int64_t first = 0; first < columns; first += kPanelColumns) {
      const float* source = from.data + top * from.row_stride + first;
      float* target = to + first / kPanelColumns * panel_stride + top * kPanelColumns;
      const int64_t rest = columns - first;
      for (int64_t k = 0; k < rows; ++k, source += from.row_stride, target += kPanelColumns) {
        // The hardware does not follow strides of a page or so.
        __builtin_prefetch(source + 2 * kRows * from.row_stride, 0, 2);
#pragma GCC unroll 4
        for (int64_t i = 0; i < kPanelColumns; i += kStep) {
          StoreU(rest >= kPanelColumns ? LoadU(d, source + i)
                                       : load_first(d, source + i, std::clamp<int64_t>(rest - i, 0, kStep)),
                 d, target + i);
        }
      }
    }
  }
}

/// `depth` is a multiple of 4.
void transpose_panel(const float* from, int64_t column_stride, int64_t depth, float* to) {
  for (int64_t column = 0; column < kPanelColumns; column += kStep) {
    for (int64_t k = 0; k < depth; k += 4) {
      float* const target = to + k * kPanelColumns + column;
      transpose_fours(from + column * column_stride + k, column_stride, [=](int64_t row, auto floats) HWY_ATTR {
        StoreU(floats, FloatTag(), target + row * kPanelColumns);
      });
    }
  }
}

HWY_INLINE auto narrowed(hn::Vec<FloatTag> x, hwy::bfloat16_t /*type*/) {
  return DemoteTo(HalfWordTag(), BitCast(hn::ScalableTag<int32_t>(), hn::ShiftRight<16>(BitCast(WordTag(), x))));
}

HWY_INLINE auto narrowed(hn::Vec<FloatTag> x, hwy::float16_t /*type*/) {
  const auto bits = BitCast(HalfWordTag(), DemoteTo(hn::Rebind<hwy::float16_t, FloatTag>(), x));
  // Without F16C, Highway drops the sign of a zero.
  return Or(bits, And(narrowed(x, hwy::bfloat16_t()), Set(HalfWordTag(), 0x8000)));
}

template <class T>
bool narrow_to(const float* from, int64_t count, uint16_t* to) {
  auto lost = Zero(WordTag());
  for (int64_t i = 0; i < count; i += kStep) {
    const auto x = LoadU(FloatTag(), from + i);
    StoreU(narrowed(x, T()), HalfWordTag(), to + i);
    lost = Or(lost, BitCast(WordTag(), Xor(x, load_widened(reinterpret_cast<const T*>(to + i)))));
  }
  return AllTrue(WordTag(), Eq(lost, Zero(WordTag())));
}

}  // namespace

/// Returns whether widening gives every bit back. `count` is a multiple of a panel's columns.
bool narrow(const float* from, int64_t count, ElementType type, uint16_t* to) {
  return type == ElementType::Float16 ? narrow_to<hwy::float16_t>(from, count, to)
                                      : narrow_to<hwy::bfloat16_t>(from, count, to);
}

void pack_panels(const MatrixView& from, int64_t depth, int64_t columns, float* to, int64_t panel_stride) {
  if (from.column_stride == 1) return copy_panels(from, depth, columns, to, panel_stride);
  for (int64_t first = 0; first < columns; first += kPanelColumns, to += panel_stride) {
    const float* source = from.data + first * from.column_stride;
    const int64_t width = std::min(kPanelColumns, columns - first);
    const int64_t done = width == kPanelColumns && from.row_stride == 1 ? depth - depth % 4 : 0;
    if (done > 0) transpose_panel(source, from.column_stride, done, to);
    gather_panel(source, from.row_stride, from.column_stride, done, depth, width, to);
  }
}

void pack_half_panel(const uint16_t* from, int64_t row_stride, int64_t column_stride, int64_t depth, int64_t columns,
                     uint16_t* to) {
  gather_panel(from, row_stride, column_stride, 0, depth, columns, to);
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {
namespace {

/// A few rows of one panel.
struct Piece {
  int64_t depth;
  int64_t columns;
  // In elements.
  int64_t stored_offset;
  int64_t packed_offset;
};

constexpr int64_t kLongestPiece = 256;

int64_t panel_count(const StoredMatrix& matrix) { return ceil_div(matrix.columns, kPanelColumns); }
int64_t depth_stride_of(const StoredMatrix& matrix) { return matrix.transposed ? 1 : matrix.columns; }
int64_t column_stride_of(const StoredMatrix& matrix) { return matrix.transposed ? matrix.depth : 1; }

/// Visits the pieces in an order that reads the stored matrix as a few streams, until `visit` returns false.
bool all_pieces(const StoredMatrix& matrix, FunctionRef<bool(const Piece&)> visit) {
  const int64_t piece_depth = matrix.transposed ? kLongestPiece : 16;
  const int64_t slices = ceil_div(matrix.depth, piece_depth);
  const int64_t panels = panel_count(matrix);
  for (int64_t index = 0; index < matrix.count; ++index) {
    for (int64_t i = 0; i < slices * panels; ++i) {
      const int64_t k = (matrix.transposed ? i % slices : i / panels) * piece_depth;
      const int64_t column = (matrix.transposed ? i / slices : i % panels) * kPanelColumns;
      const Piece piece{
          std::min(piece_depth, matrix.depth - k), std::min(kPanelColumns, matrix.columns - column),
          index * matrix.depth * matrix.columns + k * depth_stride_of(matrix) + column * column_stride_of(matrix),
          index * packed_size(matrix) + column / kPanelColumns * panel_size(matrix.depth) + k * kPanelColumns};
      if (!visit(piece)) return false;
    }
  }
  return true;
}

void pack_float_piece(const StoredMatrix& matrix, const std::byte* stored, const Piece& piece, float* to) {
  const float* from = reinterpret_cast<const float*>(stored) + piece.stored_offset;
  pack_panels({from, depth_stride_of(matrix), column_stride_of(matrix)}, piece.depth, piece.columns, to, 0);
}

/// Like `all_pieces`, and evicts the stored bytes behind it.
bool read_pieces(const StoredMatrix& matrix, const PackInput& input, FunctionRef<bool(const Piece&)> visit) {
  constexpr int64_t kMostHeld = int64_t{4} << 20;
  int64_t held_from = 0;
  return all_pieces(matrix, [&](const Piece& piece) {
    const int64_t offset = piece.stored_offset * element_size(matrix.type);
    if (offset - held_from >= kMostHeld) {
      input.evict(held_from, offset - held_from);
      held_from = offset;
    }
    return visit(piece);
  });
}

Buffer allocate_packed(const StoredMatrix& matrix, ElementType type, Allocator allocator) {
  const int64_t count = checked_multiply(matrix.count, packed_size(matrix));
  Buffer packed(checked_add(kAlignment, checked_multiply(count, element_size(type))), allocator);
  std::memset(packed.data(), 0, kAlignment);
  *packed.as<ElementType>() = type;
  return packed;
}

template <class T>
T* elements_of(const Buffer& packed) {
  return reinterpret_cast<T*>(packed.data() + kAlignment);
}

/// Last, so that the pages of a large matrix are touched no sooner than those of the stored one are evicted.
void clear_spare_rows(const StoredMatrix& matrix, const Buffer& packed) {
  const int64_t size = element_size(Panels::of(packed).type);
  const int64_t stride = panel_size(matrix.depth) * size;
  const int64_t used = matrix.depth * kPanelColumns * size;
  for (int64_t panel = 0; used < stride && panel < matrix.count * panel_count(matrix); ++panel) {
    std::memset(elements_of<std::byte>(packed) + panel * stride + used, 0, stride - used);
  }
}

/// Gives an empty buffer if `type` cannot hold every element. Ordinary weights show that in the first piece, before
/// anything is allocated.
Buffer pack_narrowed(const StoredMatrix& matrix, const PackInput& input, ElementType type) {
  Buffer packed;
  const Scratch<float> wide(kLongestPiece * kPanelColumns);
  const Scratch<uint16_t> halves(wide.size());
  const bool exact = read_pieces(matrix, input, [&](const Piece& piece) {
    const int64_t count = piece.depth * kPanelColumns;
    pack_float_piece(matrix, input.stored, piece, wide.data());
    if (!ORTOLAN_SIMD(narrow)(wide.data(), count, type, halves.data())) return false;
    if (packed.size() == 0) packed = allocate_packed(matrix, type, input.allocator);
    std::copy_n(halves.data(), count, elements_of<uint16_t>(packed) + piece.packed_offset);
    return true;
  });
  if (!exact || packed.size() == 0) return {};
  clear_spare_rows(matrix, packed);
  return packed;
}

/// Writes one element, at `offset` in the panels, as the stored type.
void unpack_element(const Panels& panels, int64_t offset, ElementType type, int64_t size, std::byte* to) {
  if (panels.type == type) {
    std::memcpy(to, panels.data + offset * size, size);
    return;
  }
  const uint16_t bits = reinterpret_cast<const uint16_t*>(panels.data)[offset];
  const float wide = panels.type == ElementType::Float16 ? float16_to_float(bits) : bfloat16_to_float(bits);
  std::memcpy(to, &wide, sizeof wide);
}

}  // namespace

void pack_panels(const MatrixView& from, int64_t depth, int64_t columns, float* to, int64_t panel_stride) {
  ORTOLAN_SIMD(pack_panels)(from, depth, columns, to, panel_stride);
}

bool narrow_exactly(const float* from, int64_t count, ElementType type, uint16_t* to) {
  return ORTOLAN_SIMD(narrow)(from, count, type, to);
}

Panels Panels::of(const Buffer& packed, const StoredMatrix& matrix, int64_t index) {
  Panels panels = of(packed);
  panels.data += index * packed_size(matrix) * element_size(panels.type);
  return panels;
}

int64_t packed_size(const StoredMatrix& matrix) { return panel_count(matrix) * panel_size(matrix.depth); }

Buffer pack_matrix(const StoredMatrix& matrix, const PackInput& input) {
  if (matrix.type == ElementType::Float32) {
    for (const ElementType type : {ElementType::BFloat16, ElementType::Float16}) {
      if (Buffer packed = pack_narrowed(matrix, input, type); packed.size() > 0) return packed;
    }
  }
  Buffer packed = allocate_packed(matrix, matrix.type, input.allocator);
  read_pieces(matrix, input, [&](const Piece& piece) {
    if (matrix.type == ElementType::Float32) {
      pack_float_piece(matrix, input.stored, piece, elements_of<float>(packed) + piece.packed_offset);
    } else {
      ORTOLAN_SIMD(pack_half_panel)
      (reinterpret_cast<const uint16_t*>(input.stored) + piece.stored_offset, depth_stride_of(matrix),
       column_stride_of(matrix), piece.depth, piece.columns, elements_of<uint16_t>(packed) + piece.packed_offset);
    }
    return true;
  });
  clear_spare_rows(matrix, packed);
  return packed;
}

void unpack_matrix(const StoredMatrix& matrix, const Buffer& packed, std::byte* stored) {
  const Panels panels = Panels::of(packed);
  const int64_t size = element_size(matrix.type);
  all_pieces(matrix, [&](const Piece& piece) {
    for (int64_t k = 0; k < piece.depth; ++k) {
      for (int64_t column = 0; column < piece.columns; ++column) {
        const int64_t at = piece.stored_offset + k * depth_stride_of(matrix) + column * column_stride_of(matrix);
        unpack_element(panels, piece.packed_offset + k * kPanelColumns + column, matrix.type, size, stored + at * size);
      }
    }
    return true;
  });
}

}  // namespace ortolan::impl::compute
#endif
