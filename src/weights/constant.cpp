#include "weights/constant.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "base/format.h"
#include "memory/budget.h"
#include "memory/lasting_memory.h"
#include "memory/mapped_file.h"
#include "weights/cache.h"
#include "weights/digest.h"
#include "weights/sharing.h"

namespace ortolan::impl {
namespace {

using Life = WeightAllocations::Life;

bool is_sub_byte(ElementType type) { return element_bits(type) < 8; }

bool is_stored_as_it_is(ElementType type) { return !is_sub_byte(type) && type != ElementType::Bool; }

std::string_view bytes_of(const Buffer& buffer) { return {buffer.as<char>(), buffer.size()}; }
std::string_view bytes_of(const Tensor& tensor) {
  return {tensor.data<char>(), static_cast<size_t>(tensor.byte_size())};
}

bool are_equal(const ByteRange& range, std::string_view other) {
  bool equal = range.bytes.size() == other.size();
  range.read([&](std::string_view piece) {
    equal = equal && piece == other.substr(piece.data() - range.bytes.data(), piece.size());
  });
  return equal;
}

Buffer pack_for(Life life, const Packer& packer, const ByteRange& stored) {
  const WeightAllocations weights(life);
  const SinglePass pass(stored);
  Buffer packed = packer.pack(reinterpret_cast<const std::byte*>(stored.bytes.data()));
  stored.let_go();
  return packed;
}

// Narrow elements form one stream of bits, lowest first.
Tensor decode(ElementType type, const Shape& shape, const ByteRange& range) {
  Tensor tensor = Tensor::allocate(type, shape);
  auto* elements = tensor.mutable_data<uint8_t>();
  if (!is_sub_byte(type)) {
    char* next = tensor.mutable_data<char>();
    range.read([&](std::string_view piece) { next = std::copy_n(piece.data(), piece.size(), next); });
    // Any byte but 0 is true in a file; in memory, C++ requires 1.
    if (type == ElementType::Bool)
      std::replace_if(elements, elements + tensor.size(), [](uint8_t b) { return b > 1; }, 1);
    return tensor;
  }
  const std::string_view stored = range.bytes;
  const int bits = element_bits(type);
  unsigned window = 0;
  for (int64_t i = 0, filled = 0, next = 0; i < tensor.size(); ++i, filled -= bits, window >>= bits) {
    if (filled < bits) window |= unsigned{static_cast<uint8_t>(stored[next++])} << std::exchange(filled, filled + 8);
    elements[i] = static_cast<uint8_t>(window & ((1U << bits) - 1));
  }
  range.let_go();
  return tensor;
}

Buffer encode_sub_byte(const Tensor& tensor) {
  const int bits = element_bits(tensor.type());
  Buffer stored(stored_size(tensor.type(), tensor.size()));
  std::memset(stored.data(), 0, stored.size());
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const int64_t bit = i * bits;
    const unsigned shifted = (tensor.data<uint8_t>()[i] & ((1U << bits) - 1)) << bit % 8;
    stored.data()[bit / 8] |= static_cast<std::byte>(shifted);
    if (shifted > 0xff) stored.data()[bit / 8 + 1] |= static_cast<std::byte>(shifted >> 8);
  }
  return stored;
}

}  // namespace

int64_t stored_size(ElementType type, int64_t count) {
  return ceil_div(checked_multiply(count, element_bits(type)), 8);
}

/// At least one of `plain`, `borrowed` and a reversible packed form is there.
struct Constant::Forms {
  struct Packed {
    std::string format;
    std::shared_ptr<const Packer> packer;
    std::shared_ptr<const Buffer> bytes;
    MemoryCharge charge;
  };

  std::mutex mutex;
  std::optional<Tensor> plain;
  /// Whether `plain` is where it will stay: shared with other sessions, or in the cache.
  bool settled = false;
  bool kept = false;
  /// What another session allocated counts too, so that a load's outcome does not depend on that session.
  MemoryCharge plain_charge;
  std::optional<std::string_view> borrowed;
  std::shared_ptr<const MappedFile> file;
  std::vector<Packed> packed;
  std::shared_ptr<WeightCache> cache;
  /// Of the stored bytes, once the cache has needed it.
  std::optional<Digest> digest;

  const Packed* reversible() const {
    const auto form = std::ranges::find_if(packed, [](const Packed& each) { return each.packer->is_reversible(); });
    return form == packed.end() ? nullptr : &*form;
  }

  /// The stored bytes, made in `room` if they are not at hand.
  ByteRange stored(const Constant& constant, Buffer& room) const {
    if (borrowed) return {*borrowed, file.get()};
    if (plain && !is_sub_byte(plain->type())) return {bytes_of(*plain)};
    if (room.data() != nullptr) return {bytes_of(room)};
    room = plain ? encode_sub_byte(*plain) : Buffer(stored_size(constant.type(), constant.size()));
    if (!plain) reversible()->packer->unpack(*reversible()->bytes, room.data());
    return {bytes_of(room)};
  }

  Tensor copy(const Constant& constant) const {
    Buffer room;
    return decode(constant.type(), constant.shape(), stored(constant, room));
  }

  void settle(const Constant& constant) {
    if (settled) return;
    if (constant.small() == nullptr && constant.type() != ElementType::String) {
      if (!plain && !(borrowed && is_stored_as_it_is(constant.type()))) plain = copy(constant);
      const ByteRange contents = plain ? ByteRange{bytes_of(*plain)} : ByteRange{*borrowed, file.get()};
      if (!settle_in_cache(constant, contents)) settle_in_memory(constant, contents);
    } else if (!plain) {
      plain = copy(constant);
    }
    settled = true;
  }

  bool settle_in_cache(const Constant& constant, const ByteRange& contents) {
    if (!cache || contents.bytes.size() < WeightCache::kLeastSize) return false;
    const auto mapped = cache->find_or_add(format("the bytes of {}", digest_of(contents)), [&] { return contents; });
    if (!mapped) return false;
    plain = Tensor(constant.type(), constant.shape(), mapped->data(), mapped);
    plain_charge = {};
    return true;
  }

  void settle_in_memory(const Constant& constant, const ByteRange& contents) {
    bool is_ours = false;
    const std::shared_ptr<const Tensor> shared = find_or_make<Tensor>(
        glance_at(contents.bytes), [&](const Tensor& other) { return are_equal(contents, bytes_of(other)); },
        [&] {
          is_ours = true;
          return std::make_shared<const Tensor>(plain ? *plain : copy(constant));
        });
    is_ours |= plain && plain->data() == shared->data();
    plain = Tensor(constant.type(), constant.shape(), shared->data(), shared);
    if (!is_ours) plain_charge.raise_to(contents.bytes.size());
  }

  std::shared_ptr<const Buffer> packed_from_cache(const Constant& constant, const Packed& form, Buffer& room) {
    if (!cache || std::cmp_less(stored_size(constant.type(), constant.size()), WeightCache::kLeastSize)) return nullptr;
    // What is on its way to the disk is one weight for each thread, however large the model.
    const BudgetScope uncharged(nullptr);
    if (!digest) digest = digest_of(stored(constant, room));
    Buffer made;
    return cache->find_or_add(format("{} of {}{} {}", form.format, constant.type(), constant.shape(), *digest), [&] {
      const ByteRange source = stored(constant, room);
      made = pack_for(Life::Passing, *form.packer, source);
      source.check_unchanged();  // Or the name of one weight would stand for the form of another.
      return ByteRange{bytes_of(made)};
    });
  }

  /// Only a constant that looks like one which is packed already is compared, by packing it.
  void pack_in_memory(const Constant& constant, Packed& form, Buffer& room) const {
    const ByteRange source = stored(constant, room);
    std::shared_ptr<const Buffer> ours;
    const auto pack_once = [&](Life life) {
      if (!ours) ours = std::make_shared<const Buffer>(pack_for(life, *form.packer, source));
      return ours;
    };
    form.bytes = find_or_make<Buffer>(
        glance_at(source.bytes, glance_at(form.format)),
        [&](const Buffer& other) { return bytes_of(*pack_once(Life::Passing)) == bytes_of(other); },
        [&] { return pack_once(Life::Lasting); });
    if (form.bytes == ours) return;
    ours.reset();
    form.charge.raise_to(form.bytes->size());
  }
};

Constant::Constant(Tensor tensor)
    : type_(tensor.type()), shape_(tensor.shape()), size_(tensor.size()), forms_(std::make_unique<Forms>()) {
  if (size_ <= kSmall) small_ = tensor;
  forms_->plain = std::move(tensor);
}

Constant::Constant(ElementType type, const Shape& shape, std::string_view stored,
                   std::shared_ptr<const MappedFile> file)
    : type_(type), shape_(shape), size_(element_count(shape)), forms_(std::make_unique<Forms>()) {
  if (size_ <= kSmall) {
    small_ = forms_->plain.emplace(decode(type, shape, {stored}));
  } else {
    forms_->borrowed = stored;
    forms_->file = std::move(file);
  }
}

Constant::~Constant() = default;

Tensor Constant::read() const {
  const std::scoped_lock lock(forms_->mutex);
  if (forms_->plain) return *forms_->plain;
  if (const auto& bytes = forms_->borrowed;
      bytes && is_stored_as_it_is(type_) && reinterpret_cast<uintptr_t>(bytes->data()) % element_size(type_) == 0) {
    return {type_, shape_, bytes->data()};
  }
  return forms_->copy(*this);
}

Tensor Constant::keep() const {
  const std::scoped_lock lock(forms_->mutex);
  forms_->settle(*this);
  forms_->kept = true;
  return *forms_->plain;
}

std::shared_ptr<const Buffer> Constant::pack(const std::shared_ptr<const Packer>& packer) const {
  const std::scoped_lock lock(forms_->mutex);
  Forms::Packed form{packer->format(), packer};
  for (const Forms::Packed& other : forms_->packed) {
    if (other.format == form.format) return other.bytes;
  }
  Buffer room;
  form.bytes = forms_->packed_from_cache(*this, form, room);
  if (!form.bytes) forms_->pack_in_memory(*this, form, room);
  forms_->packed.push_back(std::move(form));
  if (packer->is_reversible() && !forms_->kept) {
    forms_->plain.reset();
    forms_->plain_charge = {};
    forms_->settled = false;
  }
  return forms_->packed.back().bytes;
}

void Constant::detach() const {
  const std::scoped_lock lock(forms_->mutex);
  if (forms_->plain || forms_->reversible() == nullptr) forms_->settle(*this);
  forms_->borrowed.reset();
  forms_->file.reset();
}

void Constant::use_cache(const std::shared_ptr<WeightCache>& cache) const {
  const std::scoped_lock lock(forms_->mutex);
  if (std::exchange(forms_->cache, cache) != cache && !forms_->kept) forms_->settled = false;
}

}  // namespace ortolan::impl
