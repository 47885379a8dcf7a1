#include "weights/constant.h"

#include <algorithm>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "base/call_context.h"
#include "base/format.h"
#include "weights/cache.h"
#include "weights/digest.h"
#include "weights/encoding.h"
#include "weights/sharing.h"

namespace ortolan::impl {

/// At least one of `plain`, `borrowed` and a reversible packed form is there.
struct Constant::Forms {
  struct Packed {
    std::string format;
    std::shared_ptr<const Packer> packer;
    Shared<Buffer> bytes;
  };

  std::mutex mutex;
  std::optional<Tensor> plain;
  /// Whether `plain` is where it will stay: shared with other sessions, or in the cache.
  bool settled = false;
  /// Whether a reader has asked for `plain` by `keep`.
  bool kept = false;
  MemoryCharge plain_charge;
  std::optional<std::string_view> borrowed;
  std::shared_ptr<const MappedFile> file;
  std::vector<Packed> packed;
  std::shared_ptr<WeightCache> cache;
  /// Of the stored bytes, once the cache has needed it.
  std::optional<Digest> digest;

  const Packed* reversible() const {
    const Packed* best = nullptr;
    for (const Packed& each : packed) {
      if (each.packer->is_reversible() && (best == nullptr || best->packer->is_lossy())) best = &each;
    }
    return best;
  }

  /// The stored bytes, made in `temporary` if they are not at hand.
  ByteRange stored(const Constant& constant, Buffer& temporary) const {
    if (borrowed) return {*borrowed, file.get()};
    if (plain && !is_sub_byte(plain->type())) return {bytes_of(*plain)};
    if (temporary.data() != nullptr) return {bytes_of(temporary)};
    temporary = plain ? encode_sub_byte(*plain) : Buffer(stored_size(constant.type(), constant.size()));
    if (!plain) reversible()->packer->unpack(*reversible()->bytes.form, temporary.data());
    return {bytes_of(temporary)};
  }

  Tensor copy(const Constant& constant) const {
    Buffer temporary;
    return decode(constant.type(), constant.shape(), stored(constant, temporary));
  }

  /// Puts `plain` where it will stay.
  void settle(const Constant& constant) {
    if (settled) return;
    const bool is_shareable = constant.small() == nullptr && constant.type() != ElementType::String;
    if (!plain && !(is_shareable && borrowed && needs_no_decoding(constant.type()))) plain = copy(constant);
    if (is_shareable) {
      const ByteRange contents = plain ? ByteRange{bytes_of(*plain)} : ByteRange{*borrowed, file.get()};
      if (const auto mapped = cache ? cache->plain(contents) : nullptr) {
        plain = Tensor(constant.type(), constant.shape(), mapped->data(), mapped);
        plain_charge = {};
      } else {
        Shared<Tensor> shared = share_plain(contents, [&] { return plain ? *plain : copy(constant); });
        if (!plain || plain->data() != shared.form->data()) plain_charge = std::move(shared.charge);
        plain = Tensor(constant.type(), constant.shape(), shared.form->data(), shared.form);
      }
    }
    settled = true;
  }

  Shared<Buffer> pack(const Constant& constant, const Packer& packer) {
    Buffer temporary;
    const auto source = [&] { return stored(constant, temporary); };
    if (cache && std::cmp_greater_equal(stored_size(constant.type(), constant.size()), WeightCache::kLeastSize)) {
      // What is on its way to the disk is one weight for each thread, however large the model.
      const CallScope uncharged(&CallContext::budget, nullptr);
      if (!digest) digest = digest_of(source());
      const std::string identity = format("{}{} {}", constant.type(), constant.shape(), *digest);
      if (auto mapped = cache->packed(packer, identity, source)) return {std::move(mapped)};
    }
    return share_packed(packer, source());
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
      bytes && needs_no_decoding(type_) && reinterpret_cast<uintptr_t>(bytes->data()) % element_size(type_) == 0) {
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
  std::string format = packer->format();
  for (const Forms::Packed& other : forms_->packed) {
    if (other.format == format) return other.bytes.form;
  }
  Shared<Buffer> bytes = forms_->pack(*this, *packer);
  // A pass may have packed it only to look at it, and that form is larger than a rounded one.
  const auto is_unused = [](const Forms::Packed& other) { return other.bytes.form.use_count() == 1; };
  if (packer->is_lossy()) std::erase_if(forms_->packed, is_unused);
  forms_->packed.push_back({std::move(format), packer, std::move(bytes)});
  if (packer->is_reversible() && !forms_->kept) {
    forms_->plain.reset();
    forms_->plain_charge = {};
    forms_->settled = false;
  }
  return forms_->packed.back().bytes.form;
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
