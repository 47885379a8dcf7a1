#include "cpu/movement/take.h"

#include <algorithm>

#include "compute/copy/copy.h"
#include "tensor/dispatch.h"
#include "tensor/element_writer.h"
#include "tensor/strided_loop.h"

namespace ortolan::impl::cpu {
namespace {

/// Copies the rows of `row` contiguous elements at `positions`, which lie `stride` elements apart.
template <class T>
void take_rows(const T* from, int64_t stride, std::span<const int64_t> positions, int64_t row, T* to,
               ElementWriter<T>& writer) {
  if (row == 1) {
    for (const int64_t position : positions) writer.set(*to++, from[position * stride]);
  } else {
    for (const int64_t position : positions) to = writer.copy(from + position * stride, row, to);
  }
}

/// `take` for data whose axes after `axis` are contiguous and hold `row` elements.
template <class T>
void take_contiguous(const Tensor& data, int axis, std::span<const int64_t> positions, int64_t row,
                     const Tensor& output, const Threads& threads) {
  T* const to = output.mutable_data<T>();
  const Tensor outer = data.strided(data.shape().slice(0, axis), data.strides().slice(0, axis));
  const StridedLoop loop(outer.shape(), {&outer});
  const int64_t count = std::ssize(positions);
  parallel_for(threads, loop.size() * count, row + 4, [&](int64_t begin, int64_t end) {
    ElementWriter<T> writer(output);
    int64_t first = begin % count;
    loop.for_each_run(begin / count, ceil_div(end, count), [&](const StridedLoop::Offsets& at, int64_t run) {
      for (int64_t i = 0; i < run; ++i) {
        const int64_t taken = std::min(count - first, end - begin);
        take_rows(data.data<T>() + at[0] + i * loop.stride(0), data.stride(axis), positions.subspan(first, taken), row,
                  to + begin * row, writer);
        begin += taken;
        first = 0;
      }
    });
  });
}

void take_one_by_one(const Tensor& data, int axis, std::span<const int64_t> positions, const Tensor& output,
                     const Threads& threads) {
  Shape shape = data.shape();
  shape[axis] = std::ssize(positions);
  const Tensor slices = output.reshaped(shape);
  parallel_for(threads, shape[axis], output.size() / shape[axis] + compute::kCopyCallCost,
               [&](int64_t begin, int64_t end) {
                 for (int64_t i = begin; i < end; ++i) {
                   compute::copy(data.selected(axis, positions[i]), slices.selected(axis, i), threads);
                 }
               });
}

}  // namespace

void take(const Tensor& data, int axis, std::span<const int64_t> positions, const Tensor& output,
          const Threads& threads) {
  if (output.size() == 0) return;
  const Tensor row = data.strided(data.shape().slice(axis + 1), data.strides().slice(axis + 1));
  if (!row.is_contiguous() || positions.size() == 1) {
    // Where slices are taken several times over, it pays to make them contiguous once.
    if (std::ssize(positions) <= data.dim(axis)) return take_one_by_one(data, axis, positions, output, threads);
    return take(compute::clone(data, threads), axis, positions, output, threads);
  }
  dispatch_by_size(data.type(),
                   [&]<class T>() { take_contiguous<T>(data, axis, positions, row.size(), output, threads); });
}

}  // namespace ortolan::impl::cpu
