#include "cpu/support/key_index.h"

#include <bit>
#include <cmath>

#include "base/check_cancelled.h"
#include "tensor/dispatch.h"

namespace ortolan::impl::cpu {
namespace {

/// Calls `visit(i, code, text)` for elements `first` to `first`+`count`-1. Numbers have no text.
template <class Visit>
void for_each_code(const Tensor& items, int64_t first, int64_t count, Visit visit) {
  dispatch<KeyIndex::kTypes>(items.type(), [&]<class T>() {
    Progress progress;
    for_each_cancellably(count, 16, [&](int64_t i) {
      const T& item = items.data<T>()[first + i];
      if constexpr (std::is_same_v<T, std::string>) {
        progress.add(std::ssize(item));
        visit(i, std::hash<std::string>()(item), &item);
      } else if constexpr (std::is_floating_point_v<T>) {
        visit(i, std::isnan(item) ? ~uint64_t{0} : std::bit_cast<uint64_t>(item + 0.0), nullptr);
      } else {
        visit(i, static_cast<uint64_t>(item), nullptr);
      }
    });
  });
}

}  // namespace

KeyIndex::KeyIndex(Tensor keys)
    : keys_(std::move(keys)),
      slots_(std::bit_ceil(static_cast<size_t>(2 * keys_.size() + 16))),
      shift_(std::countl_zero(uint64_t{slots_.size() - 1})) {
  for_each_code(keys_, 0, keys_.size(),
                [&](int64_t i, uint64_t code, const std::string* text) { slots_[probe(code, text)] = {code, i}; });
}

void KeyIndex::find(const Tensor& items, int64_t first, int64_t count, int64_t* positions) const {
  for_each_code(items, first, count, [&](int64_t i, uint64_t code, const std::string* text) {
    positions[i] = slots_[probe(code, text)].position;
  });
}

size_t KeyIndex::probe(uint64_t code, const std::string* text) const {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  for (size_t index = (code ^ code >> 32) * kGoldenRatio >> shift_;; index = (index + 1) & (slots_.size() - 1)) {
    const Slot& slot = slots_[index];
    if (slot.position == kAbsent) return index;
    if (slot.code == code && (text == nullptr || keys_.data<std::string>()[slot.position] == *text)) return index;
  }
}

}  // namespace ortolan::impl::cpu
