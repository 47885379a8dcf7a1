// What bounds.py measures from inside: this machine's limits, and the part of a call that many cores could not share.

#include <algorithm>
#include <chrono>
#include <vector>

#include "compute/matrix/float/block.h"
#include "compute/matrix/int8/dot.h"
#include "cpu/cpu_provider.h"
#include "memory/buffer.h"
#include "onnx/load.h"
#include "parallel/thread_pool.h"
#include "runtime/session.h"

namespace ortolan::impl {
namespace {

double seconds_of(FunctionRef<void()> work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// How often in a second all threads together can do `work(thread)`, at the best of several tries.
double best_rate(int width, int repeats, FunctionRef<void(int64_t)> work) {
  const PoolThreads threads(width);
  double rate = 0;
  double seconds_spent = 0;
  for (int attempt = 0; attempt < 1000 && seconds_spent < 1; ++attempt) {
    const double seconds = seconds_of([&] {
      threads.run(width, [&](int64_t thread) {
        for (int i = 0; i < repeats; ++i) work(thread);
      });
    });
    seconds_spent += seconds;
    rate = std::max(rate, repeats * width / seconds);
  }
  return rate;
}

Buffer filled(int64_t bytes) {
  Buffer buffer(bytes);
  std::fill_n(buffer.data(), bytes, std::byte{0x20});
  return buffer;
}

/// Claims to be many threads, runs all on the caller, and notes for each step how long each of them had a chunk.
class ImaginedThreads final : public Threads {
 public:
  ImaginedThreads(int width, const runtime::Profile& profile) : width_(width), profile_(&profile) {}

  int width() const override { return width_; }

  void run(int64_t count, FunctionRef<void(int64_t)> body) const override {
    if (inside_job_) return single_thread().run(count, body);
    inside_job_ = true;
    const double seconds = seconds_of([&] { single_thread().run(count, body); });
    inside_job_ = false;
    shared_seconds_.resize(profile_->size() + 1);
    if (count >= width_) shared_seconds_.back() += seconds;
  }

  double shared_seconds(size_t step) const { return step < shared_seconds_.size() ? shared_seconds_[step] : 0; }

 private:
  int width_;
  const runtime::Profile* profile_;
  mutable bool inside_job_ = false;
  mutable std::vector<double> shared_seconds_;
};

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

/// Of the float32 tile, with all operands in the first-level cache.
double float_multiply_adds_per_second(int threads) {
  constexpr int64_t kDepth = 100;
  const int64_t rows = 2 * compute::tile_shape().rows;
  const int64_t columns = compute::tile_shape().columns;
  const Buffer operands = filled(kDepth * columns * int64_t{sizeof(float)});
  const Buffer sums = filled(threads * rows * columns * int64_t{sizeof(float)});
  compute::Block block{.rows = rows,
                       .depth = kDepth,
                       .columns = columns,
                       .a = operands.as<float>(),
                       .a_row_stride = kDepth,
                       .b = compute::PanelView::of_floats(operands.as<float>(), kDepth),
                       .lookahead = {operands.data(), 0, 0},
                       .output = {.row_stride = columns}};
  return static_cast<double>(rows * kDepth * columns) * best_rate(threads, 2000, [&block, &sums](int64_t thread) {
           compute::Block own = block;
           own.output.c = sums.as<float>() + thread * own.rows * own.columns;
           compute::multiply_block(own);
         });
}

/// Likewise of the 8-bit tile; 0 on a CPU without an instruction for it, where the rate depends on the data.
double byte_multiply_adds_per_second(int threads) {
  if (!compute::has_dot_product()) return 0;
  constexpr int64_t kRows = 12;
  constexpr int64_t kDepth = 384;
  const auto& kernel =
      std::get<compute::Int8Kernel>(kernel_for(compute::StoredInt8Matrix{ElementType::Int8, kDepth, 1}).format);
  const int64_t columns = compute::int8_panel_columns();
  const Buffer operands = filled(kDepth * std::max(columns, kRows));
  const Buffer sums = filled(threads * kRows * columns * int64_t{sizeof(int32_t)});
  return static_cast<double>(kRows * kDepth * columns) * best_rate(threads, 2000, [&](int64_t thread) {
           kernel.multiply_panel({kRows, kDepth, operands.as<uint8_t>(), kDepth, operands.as<int8_t>(),
                                  operands.as<int32_t>(), sums.as<int32_t>() + thread * kRows * columns, columns});
         });
}

/// Of reading `bytes` again and again, each thread its part in four streams.
double bytes_read_per_second(int threads, int64_t bytes) {
  constexpr int64_t kStreams = 4;
  const int64_t stream_words = bytes / threads / kStreams / int64_t{sizeof(int64_t)};
  const Buffer memory = filled(bytes);
  return static_cast<double>(bytes) / threads * best_rate(threads, 1, [&](int64_t thread) {
           const volatile int64_t* own = memory.as<int64_t>() + thread * kStreams * stream_words;
           for (int64_t word = 0; word < stream_words; word += kAlignment / sizeof(int64_t)) {
             for (int64_t stream = 0; stream < kStreams; ++stream) static_cast<void>(own[stream * stream_words + word]);
           }
         });
}

/// A contiguous tensor, for the model's input of this name.
struct ProbeFeed {
  const char* name;
  int32_t type;
  int32_t rank;
  const int64_t* shape;
  const void* data;
};

/// Runs the model `calls` times as if on `width` threads. Reports each step's time, and the part of it that was spent
/// in jobs of at least `width` chunks.
void measure_sharing(const char* path, const ProbeFeed* feeds, int feed_count, int width, int calls,
                     void (*report)(int call, const char* op, const char* shapes, double seconds, double shared)) {
  const runtime::Session session(onnx::load_file(path, onnx::ValueInfo::Skip), {}, Providers({&cpu::provider()}));
  std::vector<Value> values(session.inputs().size());
  std::vector<const Value*> pointers(values.size());
  for (const ProbeFeed& feed : std::span(feeds, feed_count)) {
    const auto at = std::ranges::find(session.inputs(), feed.name, &ir::Port::name) - session.inputs().begin();
    values.at(at) = Tensor(static_cast<ElementType>(feed.type), Shape(std::span(feed.shape, feed.rank)), feed.data);
    pointers[at] = &values[at];
  }
  std::vector<int> wanted(session.outputs().size());
  std::ranges::generate(wanted, [next = 0]() mutable { return next++; });
  for (int call = 0; call < calls; ++call) {
    runtime::Profile profile;
    const ImaginedThreads threads(width, profile);
    std::vector<Value> results(wanted.size());
    session.run(pointers, wanted, results, {.threads = &threads, .profile = &profile});
    for (size_t step = 0; step < profile.size(); ++step) {
      const runtime::ProfileEvent& event = profile[step];
      const bool holds_others = step > 0 && profile[step - 1].depth > event.depth;
      if (holds_others) continue;
      report(call, event.op.c_str(), event.shapes.c_str(), 1e-9 * static_cast<double>(event.duration_ns),
             threads.shared_seconds(step));
    }
  }
}
}
#pragma GCC visibility pop

}  // namespace ortolan::impl
