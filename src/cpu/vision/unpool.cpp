// MaxUnpool and Col2Im: operators that put windows back into an image.

#include <algorithm>
#include <array>

#include "compute/copy/copy.h"
#include "compute/elementwise/program.h"
#include "compute/vectorized.h"
#include "cpu/support/window_attributes.h"
#include "cpu/vision/real_parts.h"
#include "memory/scratch.h"
#include "provider/registry.h"
#include "tensor/dispatch.h"
#include "tensor/element_writer.h"

namespace ortolan::impl::cpu {
namespace {

/// The `count` sizes that an input lists.
Dims listed_sizes(const Inference& op, size_t index, int64_t count) {
  op.expect_dims(index, {count});
  const std::optional<Integers> sizes = op.integers(index);
  if (!sizes) return Dims::filled(count, Dim::unknown());
  const Dims dims = sizes->dims();
  if (std::ranges::any_of(dims, [](Dim size) { return known_less(size, 0); })) {
    invalid_argument("input '{}' is {}. Give sizes that are not negative.", op.input_name(index), dims);
  }
  return dims;
}

class MaxUnpool final : public Kernel {
 public:
  explicit MaxUnpool(NodeInfo& node) : attributes_(node) {}

  void infer(Inference& op) const override {
    expect_image(op, 0);
    const Dims& input = op.input(0).dims;
    op.expect_dims(1, input);
    const Dims sizes = attributes_.transposed_sizes(input.slice(2), Dims(attributes_.kernel_shape()));
    const Dims output = op.has_input(2) ? listed_sizes(op, 2, input.size()) : input.slice(0, 2) + sizes;
    if (const Tensor* indices = op.contents(1); indices != nullptr && product(output).is_constant()) {
      check_indices(indices->is_contiguous() ? *indices : compute::clone(*indices, single_thread()), output, op);
    }
    op.set_output(0, op.input(0).type, output);
  }

  void execute(Execution& op) const override {
    compute::fill_zero(op.output(), op.threads());
    dispatch_by_size(op.output().type(), [&]<class T>() {
      const T* from = op.input(0).data<T>();
      T* to = op.output().mutable_data<T>();
      const std::span<const int64_t> indices = op.input(1).span<int64_t>();
      for_each_cancellably(std::ssize(indices), 8, [=](int64_t i) { to[indices[i]] = from[i]; });
    });
  }

 private:
  static void check_indices(const Tensor& indices, const Dims& output, const Inference& op) {
    const int64_t limit = product(output).value();
    const std::span<const int64_t> all = indices.span<int64_t>();
    // One of these has its sign bit set for any index that is outside.
    const uint64_t signs = compute::vectorized([=] {
      uint64_t found = 0;
      for (const uint64_t index : all) found |= index | (limit - 1 - index);
      return found;
    });
    if (signs >> 63 == 0) return;
    const auto wrong = std::ranges::find_if(all, [=](int64_t index) { return index < 0 || index >= limit; });
    invalid_argument(
        "index {} at {}{} is outside the output {}. Valid indices are 0..{}; give the shape of MaxPool's input as "
        "'output_shape'.",
        *wrong, op.input_name(1), unravel(wrong - all.begin(), indices.shape()), output, limit - 1);
  }

  WindowAttributes attributes_;
};

/// What one tap of a row of windows adds to a plane: `count` adjacent elements, which go a stride apart.
struct TapRun {
  int64_t from;
  int64_t to;
  int64_t count;
};

template <class T>
void add_runs(std::span<const TapRun> runs, int64_t stride, const T* columns, T* plane, ElementWriter<T>& writer) {
  for (const TapRun run : runs) {
    ORTOLAN_INDEPENDENT
    for (int64_t i = 0; i < run.count; ++i) writer.add(plane[run.to + i * stride], columns[run.from + i]);
  }
}

/// Adds [planes, taps, windows] to some planes of the image.
template <class T>
void add_windows(const compute::Window& window, const Tensor& columns, const Tensor& image, compute::Interval planes) {
  const compute::WindowAxis& along = window.back();
  const int64_t windows = volume(window, &compute::WindowAxis::output);
  const int64_t plane_size = volume(window, &compute::WindowAxis::input);
  const int64_t column_size = windows * volume(window, &compute::WindowAxis::kernel);
  const Strides strides = image.strides().slice(1);
  const Scratch<compute::WindowRow> rows(max_rows(window));
  const Scratch<TapRun> runs(rows.size() * along.kernel);
  ElementWriter<T> writer(image);
  Progress progress;
  for (int64_t first = 0; first < windows; first += along.output) {
    const auto found = rows.span().first(find_rows(window, strides, first / along.output, rows.data()));
    size_t count = 0;
    for (int64_t tap = 0; tap < along.kernel; ++tap) {
      const compute::Interval inside = along.outputs_inside(tap);
      for (const auto& row : found) {
        runs[count++] = {(row.tap * along.kernel + tap) * windows + first + inside.begin,
                         row.offset + along.position(inside.begin, tap), inside.size()};
      }
    }
    for (int64_t plane = planes.begin; plane < planes.end; ++plane) {
      progress.add(runs.size() * (along.output + 8));
      add_runs<T>(runs.span().first(count), along.stride, columns.data<T>() + plane * column_size,
                  image.mutable_data<T>() + plane * plane_size, writer);
    }
  }
}

/// The same for float32 images whose windows move by one pixel along a row, so that a tap adds one matrix to a plane.
void add_taps(const compute::Window& window, const Tensor& columns, const Tensor& image, compute::Interval planes) {
  const compute::WindowAxis& down = window[0];
  const compute::WindowAxis& along = window[1];
  const compute::Program add{2, {{compute::Opcode::Add, 0, 1}}};
  const int64_t taps = down.kernel * along.kernel;
  const int64_t stride = down.stride * along.input;
  Progress progress;
  for (int64_t tap = 0; tap < taps; ++tap) {
    const compute::Interval rows = down.outputs_inside(tap / along.kernel);
    const compute::Interval places = along.outputs_inside(tap % along.kernel);
    for (int64_t plane = planes.begin; plane < planes.end && rows.size() * places.size() > 0; ++plane) {
      progress.add(rows.size() * (places.size() + 8));
      const float* const from =
          columns.data<float>() + ((plane * taps + tap) * down.output + rows.begin) * along.output + places.begin;
      float* const to = image.mutable_data<float>() +
                        (plane * down.input + down.position(rows.begin, tap / along.kernel)) * along.input +
                        along.position(places.begin, tap % along.kernel);
      compute::run(add, std::array<compute::Operand, 2>{{{to, stride, 1}, {from, along.output, 1}}}, rows.size(),
                   places.size(), to, stride);
    }
  }
}

/// Whether the windows cover each element of the image once.
bool is_tiling(const compute::Window& window) {
  return 2 * window.size() < kMaxRank && std::ranges::all_of(
                                             window,
                                             [](const compute::WindowAxis& axis) {
                                               return axis.stride == axis.kernel && axis.dilation == 1 &&
                                                      axis.pad_before == 0 && axis.output * axis.kernel == axis.input;
                                             });
}

/// Then each element is only moved.
void place_tiles(const compute::Window& window, const Tensor& columns, const Tensor& image, const Threads& threads) {
  Shape taps;
  Shape tiles;
  Axes order{0};
  for (int axis = 0; axis < window.size(); ++axis) {
    taps.push_back(window[axis].kernel);
    tiles.push_back(window[axis].output);
    order = order + Axes{1 + window.size() + axis, 1 + axis};
  }
  const Tensor from = columns.reshaped(Shape{image.dim(0) * image.dim(1)} + taps + tiles).permuted(order);
  compute::copy(from, image.reshaped(from.shape()), threads);
}

class Col2Im final : public Kernel {
 public:
  explicit Col2Im(NodeInfo& node) : Kernel({.computes_in_float32 = true}), attributes_(node) {}

  void infer(Inference& op) const override {
    op.expect_rank(0, 3, "[batch, channels * block size, blocks]");
    op.expect_rank(1, 1, "a list of the image's spatial sizes");
    const Fact& columns = op.input(0);
    const Dim rank = op.input(1).dim(0);
    if (!rank.is_constant()) return;
    if (rank.is(0)) invalid_argument("input '{}' is empty. Give the image's spatial sizes.", op.input_name(1));
    const Dims image = listed_sizes(op, 1, rank.value());
    const Dims block = listed_sizes(op, 2, rank.value());
    const Dim blocks = product(attributes_.output_sizes(image, block));
    const Dim channels = floor_div(columns.dim(1), product(block));
    if (known_different(channels * product(block), columns.dim(1)) || known_different(blocks, columns.dim(2))) {
      invalid_argument(
          "input '{}' has shape {}, but an image of {} holds {} blocks of {}. Give it as [batch, channels * {}, {}].",
          op.input_name(0), columns.dims, image, blocks, block, product(block), blocks);
    }
    op.set_output(0, columns.type, Dims{columns.dim(0), channels} + image);
  }

  void execute(Execution& op) const override {
    const compute::Window window =
        attributes_.resolve(op.output().shape().slice(2), Shape(op.input(2).span<int64_t>()));
    if (is_tiling(window)) return place_tiles(window, op.input(0), op.output(), op.threads());
    for_each_real_part(op.input(0), op.output(), op.threads(), [&](const Tensor& columns, const Tensor& image) {
      compute::fill_zero(image, op.threads());
      const int64_t planes = image.dim(0) * image.dim(1);
      const auto add_planes = [&]<class T>() {
        const bool adds_matrices = std::is_same_v<T, float> && window.size() == 2 && window[1].stride == 1;
        const auto add = adds_matrices ? add_taps : add_windows<T>;
        parallel_for(op.threads(), planes, 2 * columns.size() / planes, [&](int64_t begin, int64_t end) {
          // A few planes at a time stay in the cache from one row of windows to the next.
          for (int64_t first = begin; first < end; first += 8)
            add(window, columns, image, compute::Interval{begin, end}.from(first, 8));
        });
      };
      dispatch<kUnsignedIntegers | kNativeFloats | kBool | kString>(wrapping(image.type()), add_planes);
    });
  }

 private:
  /// Signed integers add as the unsigned ones of their size do.
  static ElementType wrapping(ElementType type) {
    switch (type) {
      case ElementType::Int8: return ElementType::UInt8;
      case ElementType::Int16: return ElementType::UInt16;
      case ElementType::Int32: return ElementType::UInt32;
      case ElementType::Int64: return ElementType::UInt64;
      default: return type;
    }
  }

  WindowAttributes attributes_;
};

}  // namespace

void add_unpool_operators(Registry& registry) {
  registry.add("MaxUnpool", since(9), {kFloats, kInt64, optional(kInt64)}, make<MaxUnpool>);
  registry.add("Col2Im", since(18), {kImageTypes, kInt64, kInt64}, make<Col2Im>);
}

}  // namespace ortolan::impl::cpu
