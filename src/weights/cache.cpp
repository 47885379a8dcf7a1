#include "weights/cache.h"

#include <array>
#include <system_error>
#include <utility>

#include "base/build_id.h"
#include "base/call_context.h"
#include "base/error.h"
#include "base/path.h"
#include "weights/digest.h"
#include "weights/intern.h"

namespace ortolan::impl {
namespace {

constexpr int kFormatVersion = 1;

/// A file is a form's bytes, which thus start on a page, and then this line. Its length is always the same.
std::string trailer_for(std::string_view name, const Digest& contents) {
  return impl::format("\nOrtolan weight, format {}: {} {}\n", kFormatVersion, name, contents);
}

struct MappedForm {
  std::unique_ptr<const MappedFile> file;
  Buffer bytes;
};

std::unique_ptr<const MappedFile> try_to_map(const std::string& path) {
  try {
    return std::make_unique<const MappedFile>(path);
  } catch (const Error&) {
    return nullptr;
  }
}

/// Null if the file is damaged. It reads all of the file, but leaves none of it in the process's memory.
std::shared_ptr<const Buffer> form_in(std::unique_ptr<const MappedFile> file, std::string_view name, FileWatch* watch) {
  const std::string_view all = file->bytes();
  const size_t trailer_size = trailer_for(name, {}).size();
  if (all.size() < trailer_size) return nullptr;
  const std::string_view bytes = all.substr(0, all.size() - trailer_size);
  if (!all.ends_with(trailer_for(name, digest_of({bytes, file.get()})))) return nullptr;
  file->evict(all);

  // Sessions share the mapping too, and with it page tables and TLB entries.
  const std::shared_ptr<const MappedForm> form = intern<MappedForm>(
      sampled_hash(name), [&](const MappedForm& other) { return other.file->maps_the_same_as(*file); },
      [&] {
        return std::make_shared<MappedForm>(MappedForm{std::move(file), Buffer::borrowing(bytes.data(), bytes.size())});
      });
  if (watch != nullptr) watch->add(form->file->record());
  return {form, &form->bytes};
}

}  // namespace

WeightCache::WeightCache(const std::string& folder, std::string_view target)
    : folder_(folder),
      watch_(call_context().files),
      maker_(impl::format("format {} of build {} on {}", kFormatVersion, digest_of({build_id()}), target)) {}

std::shared_ptr<const Buffer> WeightCache::plain(const ByteRange& contents) {
  if (contents.bytes.size() < kLeastSize) return nullptr;
  return find_or_add(impl::format("the bytes of {}", digest_of(contents)), [&] { return contents; });
}

std::shared_ptr<const Buffer> WeightCache::packed(const Packer& packer, std::string_view identity,
                                                  FunctionRef<ByteRange()> stored) {
  Buffer made;
  return find_or_add(impl::format("{} of {}", packer.format(), identity), [&] {
    const ByteRange source = stored();
    made = pack_stored(packer, source, Allocator::Zeroed);
    source.check_unchanged();  // Or the name of one weight would stand for the form of another.
    return ByteRange{bytes_of(made)};
  });
}

std::shared_ptr<const Buffer> WeightCache::find_or_add(std::string_view recipe, FunctionRef<ByteRange()> make) {
  const std::string name = impl::format("{}.weight", digest_of({impl::format("{}: {}", maker_, recipe)}));
  bool is_damaged = false;
  const auto find = [&] {
    std::unique_ptr<const MappedFile> file = try_to_map(folder_.path_of(name));
    is_damaged = file != nullptr;
    return file ? form_in(std::move(file), name, watch_) : nullptr;
  };
  if (std::shared_ptr<const Buffer> form = find(); form || has_given_up_) return form;

  const ByteRange made = make();
  if (made.bytes.size() < kLeastSize) return nullptr;
  const std::string trailer = trailer_for(name, digest_of(made));
  made.check_unchanged();
  try {
    folder_.add(name, std::array{made, ByteRange{trailer}}, is_damaged);
  } catch (const std::system_error& error) {
    give_up(reason_of(error.code()));
    return nullptr;
  }
  std::shared_ptr<const Buffer> form = find();
  if (!form) give_up(impl::format("'{}' cannot be read back", name));
  return form;
}

std::optional<std::string> WeightCache::warning() const {
  return has_given_up_ ? std::optional(warning_) : std::nullopt;
}

void WeightCache::give_up(std::string_view reason) {
  const std::scoped_lock lock(mutex_);
  if (has_given_up_) return;
  warning_ = impl::format(
      "Cannot write to cache_dir '{}': {}. The weights that it lacks stay in this process's own memory. Name a folder "
      "that can be written and has room for the model.",
      folder_.path(), reason);
  has_given_up_ = true;
}

}  // namespace ortolan::impl
