#include "cpu/linear/codebook_matrix.h"

#include <algorithm>

#include "base/check_cancelled.h"
#include "compute/matrix/matrix.h"
#include "memory/scratch.h"

namespace ortolan::impl::cpu {

void CodebookMatrix::decode(int64_t first, std::span<float> to) const {
  const uint8_t* code = codes + first / 2;
  const Codebook& levels = *codebook;
  Progress progress;
  for (int64_t done = 0, block = first / block_size; done < std::ssize(to); ++block) {
    progress.add(block_size);
    const float scale = scales[scale_codes != nullptr ? scale_codes[block] : block] * global_scale;
    const int64_t end = std::min<int64_t>((block + 1) * block_size - first, std::ssize(to));
#pragma GCC unroll 4
    for (; done < end; done += 2) {
      const auto [one, next] = levels[*code++];
      to[done] = one * scale;
      to[done + 1] = next * scale;
    }
  }
}

void CodebookMatrix::multiply(int64_t rows, const float* a, const float* bias, float* c, const Threads& threads) const {
  // A slice stays in the cache. Many rows take a wider one, since they are read again for each.
  const int64_t width = compute::kPanelColumns * (rows < 16 ? 1 : 4);
  parallel_for(threads, ceil_div(columns, width), width * depth * (rows / 4 + 2), [&](int64_t begin, int64_t end) {
    const Scratch<float> slice(width * depth);
    for (int64_t first = begin * width; first < std::min(end * width, columns); first += width) {
      const int64_t count = std::min(width, columns - first);
      decode(first * depth, slice.span().first(round_up(count * depth, 2)));
      const compute::Epilogue output{c + first, columns, bias != nullptr ? bias + first : nullptr};
      compute::multiply({.data = a, .count = rows, .channels = depth},
                        {compute::MatrixView{slice.data(), 1, depth}, count, output}, single_thread());
    }
  });
}

}  // namespace ortolan::impl::cpu
