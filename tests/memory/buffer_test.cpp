#include <gtest/gtest.h>

#include <algorithm>
#include <optional>
#include <random>
#include <vector>

#include "memory/buffer.h"
#include "memory/spare_blocks.h"

namespace ortolan::impl {
namespace {

TEST(Buffer, ASlightlyLargerRequestGetsTheFreedBlock) {
  for (const size_t size : {size_t{200'000}, size_t{3'000'000}}) {
    std::optional<Buffer> first(size);
    first->data()[size - 1] = std::byte{42};
    const std::byte* address = first->data();
    first.reset();
    const Buffer second(size + 768);
    EXPECT_EQ(second.data(), address);
    EXPECT_EQ(second.data()[size - 1], std::byte{42});
  }
}

TEST(Buffer, ASpareBlockGoesBackOnlyOnceItIsIdle) {
  const size_t capacity = block_capacity(300'000);
  static_cast<void>(Buffer(capacity));
  free_spare_blocks(3600);
  void* block = take_spare_block(capacity);
  ASSERT_NE(block, nullptr);
  keep_or_free_block(block, capacity);
  free_spare_blocks(0);
  EXPECT_EQ(take_spare_block(capacity), nullptr);
}

TEST(Buffer, OnlyTheGeneralAllocatorShowsWhatAFreedBlockHeld) {
  for (const Allocator allocator : {Allocator::Zeroed, Allocator::Weights}) {
    for (const size_t size : {size_t{1'000}, size_t{200'000}, size_t{3'000'000}}) {
      std::fill_n(Buffer(size).data(), size, std::byte{42});
      const Buffer buffer(size, allocator);
      EXPECT_EQ(std::count(buffer.data(), buffer.data() + size, std::byte{0}), static_cast<int64_t>(size));
    }
  }
}

TEST(Buffer, LiveBuffersNeverOverlap) {
  std::mt19937 random(1);
  std::vector<Buffer> buffers(16);
  for (int turn = 0; turn < 2000; ++turn) {
    const size_t slot = random() % buffers.size();
    const auto mark = static_cast<std::byte>(slot);
    Buffer& buffer = buffers[slot];
    if (buffer.size() > 0) {
      ASSERT_TRUE(buffer.data()[0] == mark && buffer.data()[buffer.size() - 1] == mark);
    }
    buffer =
        Buffer(1 + random() % (size_t{1} << (random() % 23)), turn % 16 == 0 ? Allocator::Weights : Allocator::General);
    ASSERT_EQ(reinterpret_cast<uintptr_t>(buffer.data()) % kAlignment, 0U);
    buffer.data()[0] = mark;
    buffer.data()[buffer.size() - 1] = mark;
  }
}

}  // namespace
}  // namespace ortolan::impl
