#include "compute/copy/copy.h"

#include <algorithm>
#include <cstring>

#include "support/each_target.h"
#include "support/guarded.h"

namespace ortolan::impl::compute {
namespace {

using testing::Guarded;

/// Runs its chunks backwards, so that each starts in the middle of the work.
class BackwardThreads final : public Threads {
 public:
  int width() const override { return 3; }
  void run(int64_t count, FunctionRef<void(int64_t)> body) const override {
    while (count > 0) body(--count);
  }
};

const std::byte* element_at(const Tensor& tensor, int64_t index) {
  int64_t offset = 0;
  for (int axis = tensor.rank() - 1; axis >= 0; index /= tensor.dim(axis--)) {
    offset += index % tensor.dim(axis) * tensor.stride(axis);
  }
  return tensor.data() + offset * element_size(tensor.type());
}

/// Copies a view of a tensor of `shape`, for every element size and target.
void expect_copies(const Shape& shape, FunctionRef<Tensor(const Tensor&)> make_view) {
  using enum ElementType;
  for (const ElementType type : {UInt8, UInt16, UInt32, UInt64, Complex128}) {
    const Guarded<uint8_t> source(element_count(shape) * element_size(type), 1, 1, 255);
    const Tensor from = make_view(Tensor(type, shape, source.data()));
    Tensor expected = Tensor::allocate(type, from.shape());
    for (int64_t i = 0; i < from.size(); ++i) {
      std::memcpy(expected.mutable_data() + i * element_size(type), element_at(from, i), element_size(type));
    }
    testing::for_each_target([&] {
      const Guarded<std::byte> result(from.byte_size());
      copy(from, Tensor(type, from.shape(), result.data()), BackwardThreads());
      EXPECT_EQ(std::memcmp(result.data(), expected.data(), from.byte_size()), 0)
          << to_string(type) << to_string(shape);
    });
  }
}

TEST(Copy, TransposesAroundTheTileSizes) {
  for (const int64_t rows : {1, 2, 3, 4, 9, 16, 67}) {
    for (const int64_t columns : {2, 7, 9, 17, 131}) {
      expect_copies({rows, columns}, [](const Tensor& x) { return x.permuted({1, 0}); });
    }
  }
}

TEST(Copy, TransposesRowsThatLieWholePagesApart) {
  for (const Shape& shape : {Shape{37, 4096}, Shape{4096, 37}, Shape{512, 512}, Shape{3, 4096}}) {
    expect_copies(shape, [](const Tensor& x) { return x.permuted({1, 0}); });
  }
}

TEST(Copy, DividesLargeWork) {
  expect_copies({2, 129, 131}, [](const Tensor& x) { return x.permuted({0, 2, 1}); });
  expect_copies({40001}, [](const Tensor& x) { return x; });
}

TEST(Copy, TakesEveryOrderOfAxes) {
  Axes order{0, 1, 2, 3};
  do {
    expect_copies({3, 17, 9, 2}, [&](const Tensor& x) { return x.permuted(order); });
  } while (std::next_permutation(order.begin(), order.end()));
}

TEST(Copy, ReversesStepsAndBroadcasts) {
  expect_copies({5, 37}, [](const Tensor& x) { return x.sliced(1, 36, 37, -1); });
  expect_copies({21, 37}, [](const Tensor& x) { return x.sliced(0, 20, 21, -1).permuted({1, 0}); });
  expect_copies({33, 5}, [](const Tensor& x) { return x.sliced(1, 1, 4); });
  expect_copies({5, 37}, [](const Tensor& x) { return x.sliced(1, 0, 13, 3); });
  expect_copies({19, 1}, [](const Tensor& x) { return x.broadcast_to({2, 19, 35}); });
  expect_copies({19, 1}, [](const Tensor& x) { return x.broadcast_to({19, 2}); });
  expect_copies({2, 1, 3}, [](const Tensor& x) { return x.broadcast_to({2, 37, 3}); });
  expect_copies({127}, [](const Tensor& x) { return x.sliced(0, 0, 64, 2); });
  expect_copies({190}, [](const Tensor& x) { return x.sliced(0, 0, 64, 3); });
}

}  // namespace
}  // namespace ortolan::impl::compute
