#include "base/thread.h"

#include <windows.h>

#include <memory>
#include <system_error>
#include <utility>

namespace ortolan::impl {
namespace {

using Work = std::function<void()>;

DWORD WINAPI run(void* argument) {
  (*std::unique_ptr<Work>(static_cast<Work*>(argument)))();
  return 0;
}

}  // namespace

void start_thread(std::function<void()> work) {
  constexpr size_t kStack = size_t{2} << 20;
  auto owned = std::make_unique<Work>(std::move(work));
  const HANDLE thread = CreateThread(nullptr, kStack, run, owned.get(), STACK_SIZE_PARAM_IS_A_RESERVATION, nullptr);
  if (thread == nullptr) throw std::system_error(static_cast<int>(GetLastError()), std::system_category());
  owned.release();  // The thread has it now.
  CloseHandle(thread);
}

}  // namespace ortolan::impl
