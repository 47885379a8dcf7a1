#pragma once

#include <string>
#include <vector>

#include "tensor/tensor.h"

namespace ortolan::impl::cpu {

/// Finds the position of a key in a fixed list of strings, integers or floats.
/// Of equal keys the last counts. Every NaN is the same key, and so are 0 and -0.
class KeyIndex {
 public:
  static constexpr TypeSet kTypes = kString | kNativeFloats | kIndices | ElementType::Int16;
  static constexpr int64_t kAbsent = -1;

  /// `keys` is a contiguous vector of one of `kTypes`, which owns its elements.
  explicit KeyIndex(Tensor keys);

  const Tensor& keys() const { return keys_; }

  int64_t find(int64_t key) const { return slots_[probe(static_cast<uint64_t>(key), nullptr)].position; }
  int64_t find(const std::string& key) const { return slots_[probe(std::hash<std::string>()(key), &key)].position; }

  /// The positions of `count` elements of a contiguous tensor, from element `first` on. If the keys are strings, floats
  /// or integers, so are the elements.
  void find(const Tensor& items, int64_t first, int64_t count, int64_t* positions) const;

 private:
  struct Slot {
    uint64_t code = 0;
    int64_t position = kAbsent;
  };

  /// The slot that holds this key, or the free one where it belongs. A string's code is only a hash of its `text`.
  size_t probe(uint64_t code, const std::string* text) const;

  Tensor keys_;
  std::vector<Slot> slots_;
  int shift_;
};

}  // namespace ortolan::impl::cpu
