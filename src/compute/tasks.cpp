#include "compute/tasks.h"

#include "base/check_cancelled.h"
#include "compute/float_mode.h"
#include "compute/interval.h"

namespace ortolan::impl::compute {

void run_tasks(const Threads& threads, int64_t count, int64_t multiply_adds, FunctionRef<void(int64_t)> task) {
  constexpr int64_t kMostChunksPerThread = 128;
  const auto run = [task](Interval tasks) {
    const FlushDenormals flush;
    for (int64_t i = tasks.begin; i < tasks.end; ++i) {
      if (i > tasks.begin) check_cancelled();
      task(i);
    }
  };
  if (multiply_adds < 2 * kWorthSharing) return run({0, count});
  check_cancelled();
  const int64_t width = threads.width();
  if (width == 1 || count <= 1) return run({0, count});
  int64_t chunks = round_up(std::min(multiply_adds / kWorthSharing, kMostChunksPerThread * width), width);
  // Chunks of only a few tasks each would be too unequal.
  if (count < 4 * chunks) chunks = count;
  threads.run(chunks, [=](int64_t chunk) { run(Interval{0, count}.part(chunk, chunks)); });
}

}  // namespace ortolan::impl::compute
