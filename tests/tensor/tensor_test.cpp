#include "tensor/tensor.h"

#include <gtest/gtest.h>

#include <numeric>
#include <vector>

#include "base/error.h"
#include "compute/copy/copy.h"

namespace ortolan::impl {
namespace {

Tensor iota(const Shape& shape) {
  std::vector<int64_t> items(element_count(shape));
  std::iota(items.begin(), items.end(), 0);
  return Tensor::of(shape, items);
}

std::vector<int64_t> elements_of(const Tensor& tensor) {
  const Tensor copy = compute::clone(tensor, single_thread());
  return {copy.span<int64_t>().begin(), copy.span<int64_t>().end()};
}

TEST(Tensor, ViewsReorderElements) {
  EXPECT_EQ(elements_of(iota({2, 3}).permuted({1, 0})), (std::vector<int64_t>{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(elements_of(iota({2, 3}).sliced(1, 2, 2, -2)), (std::vector<int64_t>{2, 0, 5, 3}));
  EXPECT_EQ(elements_of(iota({2, 1}).broadcast_to({2, 2, 2})), (std::vector<int64_t>{0, 0, 1, 1, 0, 0, 1, 1}));
}

TEST(Tensor, ReshapesAStridedViewOnlyWhereStridesAllow) {
  const Tensor view = iota({2, 3, 4, 6}).permuted({2, 0, 1, 3}).sliced(3, 0, 4);
  for (const Shape& shape : {Shape{4, 6, 4}, Shape{2, 2, 3, 2, 1, 2, 2}, Shape{1, 4, 6, 4, 1}}) {
    EXPECT_EQ(elements_of(view.reshaped(shape)), elements_of(view)) << to_string(shape);
  }
  for (const Shape& shape : {Shape{96}, Shape{8, 3, 4}, Shape{4, 2, 12}}) {
    EXPECT_FALSE(view.try_reshaped(shape)) << to_string(shape);
  }
}

TEST(Tensor, RefusesSizesThatOverflowOrCannotBeHeld) {
  EXPECT_THROW(Tensor::allocate(ElementType::Float32, {1LL << 40, 1LL << 40}), Error);
  EXPECT_THROW(Tensor::allocate(ElementType::Float32, {1LL << 40, 0, 1LL << 40}), Error);
  EXPECT_THROW(Tensor::allocate(ElementType::Float32, {1LL << 62}), Error);
  EXPECT_THROW(Tensor::allocate(ElementType::String, {1LL << 45}), Error);
  EXPECT_THROW(Tensor::allocate(ElementType::Int8, {-1}), Error);
}

}  // namespace
}  // namespace ortolan::impl
