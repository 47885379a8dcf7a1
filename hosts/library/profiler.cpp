#include "profiler.h"

#include <chrono>
#include <ctime>
#include <fstream>

#include "base/path.h"
#include "status.h"

namespace ortolan::library {
namespace {

/// Bounds the memory of a session that is never asked for its profile.
constexpr size_t kMostBytes = size_t{256} << 20;
/// A trace has one process, so any number serves.
constexpr int kProcess = 1;

template <class Clock>
int64_t now_ns() {
  return std::chrono::nanoseconds(Clock::now().time_since_epoch()).count();
}

/// To the microsecond, since every run may have a file.
std::string date_and_time(uint64_t ns) {
  const auto seconds = static_cast<std::time_t>(ns / 1'000'000'000);
  std::tm local{};
  char text[48];
  const size_t length = std::strftime(text, sizeof text, "%Y-%m-%d_%H-%M-%S", localtime_r(&seconds, &local));
  std::snprintf(text + length, sizeof text - length, "_%06d", static_cast<int>(ns / 1000 % 1'000'000));
  return text;
}

}  // namespace

Profiler::Profiler(const std::optional<std::string>& prefix) : is_recording_(prefix.has_value()) {
  if (!prefix) return;
  start_ns_ = now_ns<std::chrono::system_clock>();
  path_ = *prefix + "_" + date_and_time(start_ns_) + ".json";
  trace_.emplace(api::ChromeTrace::Form::OnnxRuntime, now_ns<std::chrono::steady_clock>(), kProcess);
}

void Profiler::add_call(const std::vector<ProfileEvent>& steps) {
  if (steps.empty()) return;
  static std::atomic<int> threads = 0;
  thread_local const int kThread = ++threads;
  const std::scoped_lock lock(mutex_);
  if (trace_ && trace_->size() < kMostBytes) trace_->add_call(steps, kThread);
}

std::string Profiler::finish() {
  const std::scoped_lock lock(mutex_);
  if (!trace_) return {};
  is_recording_ = false;
  const std::string text = trace_->text();
  trace_.reset();
  std::ofstream file(impl::path_of(path_));
  file << text;
  file.close();
  if (!file) {
    fail(ORT_FAIL, "cannot write the profile to '", path_, "'. Give a prefix within a folder that can be written.");
  }
  return path_;
}

}  // namespace ortolan::library
