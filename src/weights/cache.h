#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "files/shared_folder.h"
#include "memory/buffer.h"
#include "weights/packer.h"

namespace ortolan::impl {

/// Keeps each form of each weight in a file of its own, which sessions map. The file's name is a digest of all that
/// decides its bytes, so it cannot be stale; its end has a digest of the bytes, so damage is seen. Safe to use from any
/// thread, and from many processes on one folder.
class WeightCache {
 public:
  /// Smaller forms are not worth a file.
  static constexpr size_t kLeastSize = size_t{16} << 10;

  /// The files that it maps come under the `FileWatch` of this thread's load, which must outlive it. Each `target`,
  /// an instruction set, has files of its own.
  WeightCache(const std::string& folder, std::string_view target);

  /// These give a mapped form, and write its file if there is no sound one. Null if the form is too small, or cannot be
  /// written.
  std::shared_ptr<const Buffer> plain(const ByteRange& contents);
  /// `identity` names the constant completely. `stored` is called only if the file has to be written.
  std::shared_ptr<const Buffer> packed(const Packer& packer, std::string_view identity,
                                       FunctionRef<ByteRange()> stored);

  /// Once a write has failed, none is tried again, and this says why.
  std::optional<std::string> warning() const;

 private:
  /// `recipe` names the form completely. The bytes that `make` returns have to stay valid until this returns.
  std::shared_ptr<const Buffer> find_or_add(std::string_view recipe, FunctionRef<ByteRange()> make);
  void give_up(std::string_view reason);

  SharedFolder folder_;
  FileWatch* watch_;
  /// What decides a form besides its recipe.
  std::string maker_;
  /// Only writers take it, so that `warning` may be asked outside a `ForkDelay`.
  std::mutex mutex_;
  std::string warning_;
  std::atomic<bool> has_given_up_ = false;
};

}  // namespace ortolan::impl
