#include "tensor/string_storage.h"

#include <mutex>
#include <utility>
#include <vector>

#include "base/check_cancelled.h"
#include "memory/budget.h"
#include "memory/buffer.h"

namespace ortolan::impl {
namespace {

struct Storage {
  void charge(size_t more) {
    const std::scoped_lock lock(mutex);
    held.raise_to(bytes + more);
    bytes += more;
  }

  std::vector<std::string> strings;
  std::mutex mutex;
  MemoryCharge held;
  size_t bytes = 0;
};

/// As the deleter, it leads from any owner of the strings to their storage.
struct Keeper {
  void operator()(std::string* /*strings*/) { storage.reset(); }

  std::unique_ptr<Storage> storage;
};

}  // namespace

std::shared_ptr<std::string> allocate_strings(size_t count) {
  auto storage = std::make_unique<Storage>();
  std::vector<std::string>& strings = storage->strings;
  storage->charge(count * sizeof(std::string));
  check_process_memory(storage->bytes);
  strings.reserve(count);
  for_ranges_cancellably(static_cast<int64_t>(count), 8, [&](int64_t /*begin*/, int64_t end) { strings.resize(end); });
  return {strings.data(), Keeper{std::move(storage)}};
}

void charge_characters(const std::shared_ptr<const void>& owner, size_t bytes) {
  if (const Keeper* keeper = std::get_deleter<Keeper>(owner)) keeper->storage->charge(bytes);
  check_process_memory(bytes);
}

}  // namespace ortolan::impl
