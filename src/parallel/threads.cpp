#include "parallel/threads.h"

#include <algorithm>

#include "base/check_cancelled.h"
#include "base/once.h"

namespace ortolan::impl {
namespace {

// A few microseconds of work: several times what it costs to hand a chunk to another core.
constexpr int64_t kLeastChunkCost = 16384;
// Enough chunks that a thread which starts late or runs slowly holds nobody up.
constexpr int64_t kChunksPerThread = 8;
// A call can be cancelled between chunks, so none should take more than some tens of milliseconds.
constexpr int64_t kMostChunkCost = int64_t{1} << 25;

class SingleThread final : public Threads {
 public:
  int width() const override { return 1; }
  void run(int64_t count, FunctionRef<void(int64_t)> body) const override {
    for (int64_t chunk = 0; chunk < count; ++chunk) {
      if (chunk > 0) check_cancelled();
      body(chunk);
    }
  }
};

}  // namespace

const Threads& single_thread() {
  return once([] { return SingleThread(); });
}

void parallel_for(const Threads& threads, int64_t count, int64_t cost, FunctionRef<void(int64_t, int64_t)> body) {
  if (count <= 0) return;
  const int64_t least_items = ceil_div(kLeastChunkCost, std::max<int64_t>(cost, 1));
  // A kernel may make any number of these calls, each too short to be divided.
  if (count >= least_items) check_cancelled();
  if (count < 2 * least_items) return body(0, count);
  const int width = threads.width();
  const int64_t to_share = width == 1 ? 1 : std::min(count / least_items, kChunksPerThread * width);
  const int64_t chunks = std::max(to_share, count / ceil_div(kMostChunkCost, std::max<int64_t>(cost, 1)));
  if (chunks == 1) return body(0, count);
  const auto start = [&](int64_t chunk) { return chunk * (count / chunks) + std::min(chunk, count % chunks); };
  threads.run(chunks, [&](int64_t chunk) { body(start(chunk), start(chunk + 1)); });
}

}  // namespace ortolan::impl
