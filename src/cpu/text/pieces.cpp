#include "cpu/text/pieces.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "memory/budget.h"
#include "memory/scratch.h"
#include "tensor/element_writer.h"

namespace ortolan::impl::cpu {

void Pieces::grow() {
  const size_t capacity = std::max<size_t>(2 * all_.capacity(), 16);
  charge_.raise_to(capacity * sizeof(std::string_view));
  check_process_memory(capacity * sizeof(std::string_view));
  all_.reserve(capacity);
}

void write_pieces(Execution& op, FunctionRef<void(std::string_view, Pieces&)> cut, std::string_view padding,
                  int64_t* counts) {
  constexpr int64_t kByteCost = 16;
  constexpr int64_t kStringCost = 32;
  const std::span<const std::string> texts = op.input(0).span<std::string>();
  int64_t bytes = 0;
  for (const std::string& text : texts) bytes += std::ssize(text);

  const Scratch<const std::string_view*> rows(std::ssize(texts));
  const Scratch<int64_t> lengths(rows.size());
  // The rows of each chunk lie end to end in one list.
  std::vector<Pieces> chunks;
  std::mutex mutex;
  const int64_t cost = kStringCost + kByteCost * bytes / (std::ssize(texts) + 1);
  parallel_for(op.threads(), std::ssize(rows), cost, [&](int64_t begin, int64_t end) {
    Pieces chunk;
    for (int64_t i = begin; i < end; ++i) {
      const int64_t before = chunk.size();
      cut(texts[i], chunk);
      lengths[i] = chunk.size() - before;
    }
    const std::string_view* next = chunk.all().data();
    for (int64_t i = begin; i < end; ++i) rows[i] = std::exchange(next, next + lengths[i]);
    const std::scoped_lock lock(mutex);
    chunks.push_back(std::move(chunk));
  });
  if (counts != nullptr) std::ranges::copy(lengths, counts);
  if (!op.has_output(0)) return;

  const int64_t width = texts.empty() ? 0 : std::ranges::max(lengths);
  const Tensor& output = op.allocate_output(0, ElementType::String, op.input(0).shape() + Shape{width});
  parallel_for(op.threads(), std::ssize(rows), kStringCost * width, [&](int64_t begin, int64_t end) {
    ElementWriter<std::string> writer(output);
    for (int64_t i = begin; i < end; ++i) {
      std::string* row = output.mutable_data<std::string>() + i * width;
      for (int64_t k = 0; k < lengths[i]; ++k) writer.set(row[k], rows[i][k]);
      writer.fill(row + lengths[i], width - lengths[i], padding);
    }
  });
}

}  // namespace ortolan::impl::cpu
