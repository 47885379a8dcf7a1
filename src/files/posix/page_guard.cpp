#include "files/page_guard.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdint>
#include <mutex>
#include <utility>

#include "base/fork.h"

namespace ortolan::impl {

/// The handler reads slots without a lock, so they are used again but never freed.
struct PageGuard::Slot {
  const Slot* older;
  Slot* next_idle = nullptr;
  /// 0 while the slot is idle.
  std::atomic<uintptr_t> begin = 0;
  std::atomic<size_t> size = 0;
  std::atomic<std::atomic<bool>*> lost = nullptr;
};

namespace {

using Slot = PageGuard::Slot;
using Action = struct sigaction;

std::atomic<Slot*> newest_slot = nullptr;
std::atomic<bool> caught_any = false;

// Changed under the mutex.
ForkProofMutex mutex;
Slot* idle_slot = nullptr;
int guard_count = 0;
bool is_installed = false;
Action hosts_action;
size_t page_size = 0;

bool put_zeros_from(uintptr_t address) {
  for (const Slot* slot = newest_slot; slot != nullptr; slot = slot->older) {
    const uintptr_t begin = slot->begin;
    const size_t size = slot->size;
    if (begin == 0 || address - begin >= size || slot->begin != begin) continue;
    *slot->lost = true;
    caught_any = true;
    const uintptr_t page = address - address % page_size;
    void* const first = reinterpret_cast<void*>(page);  // NOLINT(performance-no-int-to-ptr)
    return mmap(first, begin + size - page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
  }
  return false;
}

#ifdef __APPLE__
// On Apple's processors every SIGBUS has the same code.
bool was_sent(const siginfo_t& info) { return info.si_addr == nullptr; }
bool may_be_a_lost_page(const siginfo_t& info) { return !was_sent(info); }
#else
bool was_sent(const siginfo_t& info) { return info.si_code <= 0; }
bool may_be_a_lost_page(const siginfo_t& info) { return info.si_code == BUS_ADRERR; }
#endif

bool has_handler(const Action& action) { return action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN; }

void pass_on(siginfo_t* info, void* context) {
  if (was_sent(*info) && hosts_action.sa_handler == SIG_IGN) return;
  if (!has_handler(hosts_action) || (hosts_action.sa_flags & SA_RESETHAND) != 0) {
    // A fault repeats when this handler returns, but a signal that was sent has to be raised again.
    sigaction(SIGBUS, &hosts_action, nullptr);
    if (was_sent(*info)) static_cast<void>(raise(SIGBUS));
  } else if ((hosts_action.sa_flags & SA_SIGINFO) != 0) {
    hosts_action.sa_sigaction(SIGBUS, info, context);
  } else {
    hosts_action.sa_handler(SIGBUS);
  }
}

void handle(int /*signal*/, siginfo_t* info, void* context) {
  const int interrupted_errno = errno;
  const bool is_ours = may_be_a_lost_page(*info) && put_zeros_from(reinterpret_cast<uintptr_t>(info->si_addr));
  errno = interrupted_errno;
  if (!is_ours) pass_on(info, context);
}

Action present_action() {
  Action action{};
  sigaction(SIGBUS, nullptr, &action);
  return action;
}

/// Never installs over a handler that came after ours: that one may pass signals back to ours, in an endless loop.
void install() {
  const Action present = present_action();
  if (is_installed && has_handler(present)) return;
  page_size = sysconf(_SC_PAGESIZE);
  if (present.sa_sigaction != handle) hosts_action = present;
  Action own = present;
  own.sa_sigaction = handle;
  own.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART | (present.sa_flags & SA_NODEFER);
  is_installed = sigaction(SIGBUS, &own, nullptr) == 0;
}

void uninstall() {
  if (present_action().sa_sigaction == handle) is_installed = sigaction(SIGBUS, &hosts_action, nullptr) != 0;
}

}  // namespace

PageGuard::PageGuard(std::string_view mapping, std::atomic<bool>& lost) {
  const std::scoped_lock lock(mutex);
  if (idle_slot == nullptr) newest_slot = idle_slot = new Slot{newest_slot};
  slot_ = std::exchange(idle_slot, idle_slot->next_idle);
  slot_->lost = &lost;
  slot_->size = mapping.size();
  slot_->begin = reinterpret_cast<uintptr_t>(mapping.data());
  ++guard_count;
  install();
}

PageGuard::~PageGuard() {
  const std::scoped_lock lock(mutex);
  slot_->begin = 0;
  slot_->next_idle = std::exchange(idle_slot, slot_);
  if (--guard_count == 0) uninstall();
}

bool PageGuard::has_caught_any() { return caught_any; }

}  // namespace ortolan::impl
