#pragma once

#include <algorithm>
#include <span>

#include "base/check_cancelled.h"

namespace ortolan::impl::cpu {

/// Calls `visit(token)` for each token that would make the last `size` tokens of the sequence a repeat.
template <class Token, class Visit>
void for_each_repeating_token(std::span<const Token> sequence, int64_t size, const Visit& visit) {
  if (size > std::ssize(sequence)) return;
  const std::span<const Token> start = sequence.last(size - 1);
  for_each_cancellably(std::ssize(sequence) - size + 1, size, [&](int64_t i) {
    if (std::ranges::equal(sequence.subspan(i, size - 1), start)) visit(sequence[i + size - 1]);
  });
}

}  // namespace ortolan::impl::cpu
