#include "weights/intern.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <typeindex>
#include <utility>
#include <vector>

namespace ortolan::impl {
namespace {

// Further objects with the same hash are not shared, so that a model full of similar weights loads in linear time.
constexpr size_t kMostCandidates = 16;

std::atomic<uint64_t> hits{0};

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
  std::shared_ptr<Candidates> at(const std::type_info& type, uint64_t hash) {
    const std::scoped_lock lock(mutex_);
    if (entries_.size() >= next_sweep_) sweep();
    std::shared_ptr<Candidates>& entry = entries_[{hash, type}];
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

std::shared_ptr<const void> detail::intern(const std::type_info& type, uint64_t hash,
                                           FunctionRef<bool(const void*)> equals,
                                           FunctionRef<std::shared_ptr<const void>()> make) {
  // Never destroyed: another thread may be loading while the process exits.
  static Table* const kTable = new Table;
  const std::shared_ptr<Candidates> candidates = kTable->at(type, hash);
  const std::scoped_lock lock(candidates->mutex);
  candidates->forget_dead();
  for (const std::weak_ptr<const void>& candidate : candidates->objects) {
    std::shared_ptr<const void> object = candidate.lock();
    if (!object || !equals(object.get())) continue;
    ++hits;
    return object;
  }
  std::shared_ptr<const void> object = make();
  if (candidates->objects.size() < kMostCandidates) candidates->objects.emplace_back(object);
  return object;
}

uint64_t intern_hits() { return hits; }

}  // namespace ortolan::impl
