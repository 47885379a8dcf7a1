#include "ir/edges.h"

#include <algorithm>
#include <utility>

namespace ortolan::impl::ir {

bool ValueList::operator==(const ValueList& other) const { return std::ranges::equal(*this, other); }

bool ValueList::operator==(const std::vector<Value*>& other) const { return std::ranges::equal(*this, other); }

void Users::add(Use& use) {
  use.next = nullptr;
  use.previous = std::exchange(last_, &use);
  (use.previous != nullptr ? use.previous->next : first_) = &use;
  ++size_;
}

void Users::drop(const Use& use) {
  (use.previous != nullptr ? use.previous->next : first_) = use.next;
  (use.next != nullptr ? use.next->previous : last_) = use.previous;
  --size_;
}

}  // namespace ortolan::impl::ir
