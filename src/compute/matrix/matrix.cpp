#include "compute/matrix/matrix.h"

#include "compute/copy/copy.h"
#include "compute/matrix/kernel.h"

namespace ortolan::impl::compute {
namespace {

/// Whether one kernel serves both, on rows that it packs once.
bool share_a_job(const Matrix& a, const Matrix& b) {
  if (a.index() != b.index()) return false;
  if (const auto* rotated = std::get_if<RotatedMatrix>(&a)) return rotated->kernel == std::get<RotatedMatrix>(b).kernel;
  const auto* one = std::get_if<BlockWeights>(&a);
  const auto* other = std::get_if<BlockWeights>(&b);
  if (one == nullptr || other == nullptr) return true;
  return one->bits == other->bits && one->block_size == other->block_size && one->rounds() == other->rounds();
}

/// A transposed matrix times a column is, transposed, a row times a matrix that needs no copy.
bool try_as_one_row(const Rows& rows, const Product& product, const Threads& threads) {
  const auto* column = std::get_if<MatrixView>(&product.matrix);
  const Epilogue& epilogue = product.epilogue;
  if (column == nullptr || product.columns != 1 || rows.count == 1 || rows.first != 0 || epilogue.bias != nullptr ||
      epilogue.row_stride != 1)
    return false;
  multiply({.data = column->data, .count = 1, .channels = rows.channels, .channel_stride = column->row_stride},
           {MatrixView{rows.floats(0), rows.channel_stride, rows.stride}, rows.count, {epilogue.output, rows.count}},
           threads);
  parallel_for(threads, rows.count, 16, [&](int64_t begin, int64_t end) { epilogue.finish({begin, end}, {0, 1}); });
  return true;
}

}  // namespace

Shape Rows::image_shape() const {
  Shape shape{ceil_div(count, volume(*window, &WindowAxis::output))};
  for (const WindowAxis& axis : *window) shape.push_back(axis.input);
  shape.push_back(channels);
  return shape;
}

void multiply(const Rows& rows, std::span<const Product> products, const Threads& threads) {
  if (rows.count == rows.first) return;
  if (rows.channel_stride != 1 && rows.channels > 1) {
    if (products.size() == 1 && try_as_one_row(rows, products[0], threads)) return;
    const Shape shape{rows.count, rows.channels};
    const Scratch<float> contiguous(element_count(shape));
    copy(Tensor(rows.type, shape, {rows.stride, rows.channel_stride}, rows.data),
         Tensor(rows.type, shape, contiguous.data()), threads);
    return multiply({.data = contiguous.data(), .count = rows.count, .channels = rows.channels, .first = rows.first},
                    products, threads);
  }
  for (size_t count = 0; !products.empty(); products = products.subspan(count)) {
    const Matrix& matrix = products.front().matrix;
    count = 1;
    while (count < std::min(products.size(), kMostProducts) && share_a_job(matrix, products[count].matrix)) ++count;
    fastest_kernel(rows, matrix).multiply(rows, products.first(count), threads);
  }
}

}  // namespace ortolan::impl::compute
