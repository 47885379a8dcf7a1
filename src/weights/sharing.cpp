#include "weights/sharing.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <typeindex>
#include <utility>
#include <vector>

namespace ortolan::impl {
namespace {

// Further objects with the same hint are not shared, so that a model full of near twins loads in linear time.
constexpr size_t kMostCandidates = 16;

std::atomic<uint64_t> finds{0};

struct Candidates {
  std::mutex mutex;
  std::vector<std::weak_ptr<const void>> objects;

  /// Whether none is left.
  bool forget_dead() {
    std::erase_if(objects, [](const auto& object) { return object.expired(); });
    return objects.empty();
  }
};

class Table {
 public:
  std::shared_ptr<Candidates> at(const std::type_info& type, uint64_t hint) {
    const std::scoped_lock lock(mutex_);
    if (entries_.size() >= next_sweep_) sweep();
    std::shared_ptr<Candidates>& entry = entries_[{hint, type}];
    if (!entry) entry = std::make_shared<Candidates>();
    return entry;
  }

 private:
  static constexpr size_t kLeastSweep = 256;

  void sweep() {
    std::erase_if(entries_, [](const auto& entry) {
      if (entry.second.use_count() > 1) return false;
      const std::scoped_lock lock(entry.second->mutex);
      return entry.second->forget_dead();
    });
    next_sweep_ = std::max(2 * entries_.size(), kLeastSweep);
  }

  std::mutex mutex_;
  std::map<std::pair<uint64_t, std::type_index>, std::shared_ptr<Candidates>> entries_;
  size_t next_sweep_ = kLeastSweep;
};

}  // namespace

std::shared_ptr<const void> detail::find_or_make(const std::type_info& type, uint64_t hint,
                                                 FunctionRef<bool(const void*)> suits,
                                                 FunctionRef<std::shared_ptr<const void>()> make) {
  // Never destroyed: another thread may be loading while the process exits.
  static Table* const kTable = new Table;
  const std::shared_ptr<Candidates> candidates = kTable->at(type, hint);
  const std::scoped_lock lock(candidates->mutex);
  candidates->forget_dead();
  for (const std::weak_ptr<const void>& candidate : candidates->objects) {
    std::shared_ptr<const void> object = candidate.lock();
    if (!object || !suits(object.get())) continue;
    ++finds;
    return object;
  }
  std::shared_ptr<const void> object = make();
  if (candidates->objects.size() < kMostCandidates) candidates->objects.emplace_back(object);
  return object;
}

uint64_t times_shared() { return finds; }

}  // namespace ortolan::impl
