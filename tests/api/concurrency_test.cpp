// Mainly for ThreadSanitizer: what several threads may do to sessions at once.

#include <algorithm>
#include <atomic>
#include <cmath>
#include <string>
#include <thread>

#include "api/helpers.h"

namespace ortolan::testing {
namespace {

constexpr int64_t kWidth = 192;
constexpr int64_t kRows = 96;

std::string varint(uint64_t number) {
  std::string bytes;
  for (; number >= 128; number >>= 7) bytes += static_cast<char>(number | 128);
  return bytes + static_cast<char>(number);
}
std::string field(int number, uint64_t value) { return varint(number << 3) + varint(value); }
std::string field(int number, const std::string& bytes) {
  return varint(number << 3 | 2) + varint(bytes.size()) + bytes;
}

std::vector<float> waves(int64_t count) {
  std::vector<float> numbers(count);
  for (int64_t i = 0; i < count; ++i) numbers[i] = std::sin(static_cast<float>(i)) / 8;
  return numbers;
}

/// h = x @ w; y = Softmax(h); z = Tanh(h)
std::string model() {
  const std::vector<float> w = waves(kWidth * kWidth);
  const std::string weights = field(1, kWidth) + field(1, kWidth) + field(2, 1) + field(8, "w") +
                              field(9, std::string(reinterpret_cast<const char*>(w.data()), w.size() * sizeof(float)));
  const std::string shape = field(1, field(2, "rows")) + field(1, field(1, kWidth));
  const std::string matrix = field(2, field(1, field(1, 1) + field(2, shape)));
  const std::string graph = field(1, field(1, "x") + field(1, "w") + field(2, "h") + field(4, "MatMul")) +
                            field(1, field(1, "h") + field(2, "y") + field(4, "Softmax")) +
                            field(1, field(1, "h") + field(2, "z") + field(4, "Tanh")) + field(5, weights) +
                            field(11, field(1, "x") + matrix) + field(12, field(1, "y") + matrix) +
                            field(12, field(1, "z") + matrix);
  return field(1, 10) + field(7, graph) + field(8, field(2, 21));
}

class Concurrency : public ::testing::Test {
 protected:
  std::vector<float> run(const Session& session, const char* output, int64_t rows, const RunOptions& options = {}) {
    return elements_of<float>(session.run({{"x", Value::view(x.data(), {rows, kWidth})}}, {output}, options)[0]);
  }

  /// Whether the first rows of an output have the bits that one thread gives to the whole batch.
  bool is_right(const Session& session, int turn) {
    const std::vector<float> got = run(session, turn % 2 == 0 ? "y" : "z", 1 + turn * 37 % kRows);
    return std::equal(got.begin(), got.end(), (turn % 2 == 0 ? y : z).begin());
  }

  template <class Work>
  static void on_threads(int count, const Work& work) {
    std::vector<std::jthread> threads;
    threads.reserve(count);
    for (int i = 0; i < count; ++i) threads.emplace_back(work, i);
  }

  std::string bytes = model();
  std::vector<float> x = waves(kRows * kWidth);
  std::vector<float> y = run(Session::from_bytes(bytes, {.threads = 1}), "y", kRows);
  std::vector<float> z = run(Session::from_bytes(bytes, {.threads = 1}), "z", kRows);
};

TEST_F(Concurrency, CallsOverlapWhileNewPlansAreCompiled) {
  const Session session = Session::from_bytes(bytes, {.threads = 4});
  on_threads(12, [&](int thread) {
    for (int turn = thread; turn < thread + 20; ++turn) EXPECT_TRUE(is_right(session, turn));
  });
}

TEST_F(Concurrency, SessionsOfOneModelComeAndGo) {
  on_threads(4, [&](int thread) {
    for (int turn = 0; turn < 10; ++turn)
      EXPECT_TRUE(is_right(Session::from_bytes(bytes, {.threads = 1 + thread}), turn));
  });
}

TEST_F(Concurrency, CancellingOneCallLeavesTheOthersAlone) {
  const Session session = Session::from_bytes(bytes, {.threads = 3});
  std::atomic<bool> cancelled = false;
  on_threads(2, [&](int thread) {
    if (thread == 0) {
      EXPECT_TRUE(fails(ErrorCode::Cancelled, "asked to stop", [&] {
        for (;;) run(session, "y", kRows, {.cancelled = &cancelled});
      }));
      return;
    }
    for (int turn = 0; turn < 40; ++turn) {
      EXPECT_TRUE(is_right(session, turn));
      cancelled = turn >= 20;
    }
  });
}

}  // namespace
}  // namespace ortolan::testing
