#include "compute/conv/expansion.h"

#include <algorithm>
#include <utility>

#include "compute/matrix/matrix.h"

namespace ortolan::impl::compute {

void Expansion::apply(const float* from, int64_t pixels, float* to, const Threads& threads) const {
  const Window pointwise{{.input = pixels, .output = pixels}};
  multiply({.data = from, .count = pixels, .channels = inputs, .window = &pointwise},
           {FilterPanels{weights}, outputs, {to, outputs, bias, program}}, threads);
}

ExpandedRows::ExpandedRows(const Expansion& expansion, const float* image, int64_t width, Interval columns,
                           int64_t count)
    : expansion_(expansion),
      image_(image),
      width_(width),
      columns_(columns),
      held_(count),
      slots_(checked_multiply(count, columns.size() * expansion.outputs)) {
  std::ranges::fill(held_, -1);
}

const float* ExpandedRows::row(int64_t index) const {
  const int64_t slot = index % held_.size();
  float* const pixels = slots_.data() + slot * columns_.size() * expansion_.outputs;
  if (std::exchange(held_[slot], index) != index)
    expansion_.apply(image_ + (index * width_ + columns_.begin) * expansion_.inputs, columns_.size(), pixels,
                     single_thread());
  return pixels;
}

}  // namespace ortolan::impl::compute
