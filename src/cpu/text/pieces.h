#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/check_cancelled.h"
#include "base/function_ref.h"
#include "memory/buffer.h"
#include "provider/execution.h"

namespace ortolan::impl::cpu {

/// Parts of texts, in a list that counts toward the call's memory. Adding to it checks for cancellation.
class Pieces {
 public:
  void add(std::string_view piece) {
    progress_.add(32 + 4 * std::ssize(piece));
    if (all_.size() == all_.capacity()) grow();
    all_.push_back(piece);
  }
  /// Counts work that may add no piece.
  void note_work(int64_t work) { progress_.add(work); }
  void clear() { all_.clear(); }

  std::span<const std::string_view> all() const { return all_; }
  int64_t size() const { return std::ssize(all_); }

 private:
  void grow();

  std::vector<std::string_view> all_;
  MemoryCharge charge_;
  Progress progress_;
};

/// Makes output 0 from the strings of input 0 and one more axis, which holds each string's pieces and then `padding`.
/// `cut` adds the pieces of one string to a list, and runs on several threads. `counts`, unless null, receives
/// their numbers.
void write_pieces(Execution& op, FunctionRef<void(std::string_view, Pieces&)> cut, std::string_view padding,
                  int64_t* counts);

}  // namespace ortolan::impl::cpu
