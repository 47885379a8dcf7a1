#include "ir/constant.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <utility>
#include <vector>

#include "base/lasting_memory.h"
#include "base/mapped_file.h"

namespace ortolan::impl::ir {
namespace {

bool is_sub_byte(ElementType type) { return element_bits(type) < 8; }

// Narrow elements form one stream of bits, lowest first.
Tensor decode(ElementType type, const Shape& shape, std::string_view stored) {
  Tensor tensor = Tensor::allocate(type, shape);
  auto* elements = tensor.mutable_data<uint8_t>();
  if (!is_sub_byte(type)) {
    std::copy_n(stored.data(), stored.size(), tensor.mutable_data<char>());
    // Any byte but 0 is true in a file; in memory, C++ requires 1.
    if (type == ElementType::Bool)
      std::replace_if(elements, elements + tensor.size(), [](uint8_t b) { return b > 1; }, 1);
    return tensor;
  }
  const int bits = element_bits(type);
  unsigned window = 0;
  for (int64_t i = 0, filled = 0, next = 0; i < tensor.size(); ++i, filled -= bits, window >>= bits) {
    if (filled < bits) window |= unsigned{static_cast<uint8_t>(stored[next++])} << std::exchange(filled, filled + 8);
    elements[i] = static_cast<uint8_t>(window & ((1U << bits) - 1));
  }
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
  };

  std::mutex mutex;
  std::optional<Tensor> plain;
  bool kept = false;
  std::optional<std::string_view> borrowed;
  std::shared_ptr<const MappedFile> file;
  std::vector<Packed> packed;

  const Packed* reversible() const {
    const auto form = std::ranges::find_if(packed, [](const Packed& each) { return each.packer->is_reversible(); });
    return form == packed.end() ? nullptr : &*form;
  }

  /// The stored bytes, made in `room` if they are not at hand.
  std::string_view stored(const Constant& constant, Buffer& room) const {
    if (borrowed) return *borrowed;
    if (plain && !is_sub_byte(plain->type())) return {plain->data<char>(), static_cast<size_t>(plain->byte_size())};
    room = plain ? encode_sub_byte(*plain) : Buffer(stored_size(constant.type(), constant.size()));
    if (!plain) reversible()->packer->unpack(*reversible()->bytes, room.data());
    return {room.as<char>(), room.size()};
  }

  Tensor copy(const Constant& constant) const {
    // In pieces, so that a large table is never in memory twice.
    constexpr size_t kPiece = size_t{4} << 20;
    if (file && borrowed && borrowed->size() > kPiece && element_size(constant.type()) > 1) {
      Tensor tensor = Tensor::allocate(constant.type(), constant.shape());
      for (size_t at = 0; at < borrowed->size(); at += kPiece) {
        const std::string_view piece = borrowed->substr(at, kPiece);
        std::memcpy(tensor.mutable_data() + at, piece.data(), piece.size());
        file->let_go(piece);
      }
      return tensor;
    }
    Buffer room;
    Tensor tensor = decode(constant.type(), constant.shape(), stored(constant, room));
    let_go_of_pages();
    return tensor;
  }

  void let_go_of_pages() const {
    constexpr size_t kWorthASystemCall = size_t{64} << 10;
    if (file && borrowed && borrowed->size() >= kWorthASystemCall) file->let_go(*borrowed);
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
    small_ = forms_->plain.emplace(decode(type, shape, stored));
  } else {
    forms_->borrowed = stored;
    forms_->file = std::move(file);
  }
}

Constant::~Constant() = default;

Tensor Constant::read() const {
  const std::scoped_lock lock(forms_->mutex);
  if (forms_->plain) return *forms_->plain;
  if (const auto& bytes = forms_->borrowed; bytes && !is_sub_byte(type_) && type_ != ElementType::Bool &&
                                            reinterpret_cast<uintptr_t>(bytes->data()) % element_size(type_) == 0) {
    return {type_, shape_, bytes->data()};
  }
  return forms_->copy(*this);
}

Tensor Constant::keep() const {
  const std::scoped_lock lock(forms_->mutex);
  if (!forms_->plain) forms_->plain = forms_->copy(*this);
  forms_->kept = true;
  return *forms_->plain;
}

std::shared_ptr<const Buffer> Constant::pack(const std::shared_ptr<const Packer>& packer) const {
  const std::scoped_lock lock(forms_->mutex);
  std::string format = packer->format();
  for (const Forms::Packed& form : forms_->packed) {
    if (form.format == format) return form.bytes;
  }
  Buffer room;
  const auto* stored = reinterpret_cast<const std::byte*>(forms_->stored(*this, room).data());
  const LastingAllocations lasting;
  auto bytes = std::make_shared<const Buffer>(packer->pack(stored));
  forms_->let_go_of_pages();
  forms_->packed.push_back({std::move(format), packer, bytes});
  if (packer->is_reversible() && !forms_->kept) forms_->plain.reset();
  return bytes;
}

void Constant::detach() const {
  const std::scoped_lock lock(forms_->mutex);
  if (!forms_->plain && forms_->reversible() == nullptr) forms_->plain = forms_->copy(*this);
  forms_->borrowed.reset();
  forms_->file.reset();
}

}  // namespace ortolan::impl::ir
