#include "cpu/text/pieces.h"

#include <algorithm>

namespace ortolan::impl::cpu {

void write_pieces(Execution& op, FunctionRef<void(std::string_view, Pieces&)> cut, std::string_view padding,
                  int64_t* counts) {
  constexpr int64_t kByteCost = 16;
  constexpr int64_t kStringCost = 32;
  const std::span<const std::string> texts = op.input(0).span<std::string>();
  int64_t bytes = 0;
  for (const std::string& text : texts) bytes += std::ssize(text);

  std::vector<Pieces> rows(texts.size());
  const int64_t cost = kStringCost + kByteCost * bytes / (std::ssize(texts) + 1);
  parallel_for(op.threads(), std::ssize(rows), cost, [&](int64_t begin, int64_t end) {
    Pieces pieces;
    for (int64_t i = begin; i < end; ++i) {
      pieces.clear();
      cut(texts[i], pieces);
      rows[i] = pieces;
      if (counts != nullptr) counts[i] = std::ssize(pieces);
    }
  });
  if (!op.has_output(0)) return;

  int64_t width = 0;
  for (const Pieces& row : rows) width = std::max(width, std::ssize(row));
  const Tensor& output = op.allocate_output(0, ElementType::String, op.input(0).shape() + Shape{width});
  parallel_for(op.threads(), std::ssize(rows), kStringCost * width, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      std::string* row = output.mutable_data<std::string>() + i * width;
      std::fill(std::ranges::copy(rows[i], row).out, row + width, padding);
    }
  });
}

}  // namespace ortolan::impl::cpu
