#include "profiler.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <ctime>

#include "status.h"

namespace ortolan::library {
namespace {

/// Bounds the memory of a session that is never asked for its profile.
constexpr size_t kMostBytes = size_t{256} << 20;

template <class Clock>
int64_t now_ns() {
  return std::chrono::nanoseconds(Clock::now().time_since_epoch()).count();
}

std::string date_and_time() {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  char text[32];
  return {text, std::strftime(text, sizeof text, "%Y-%m-%d_%H-%M-%S", localtime_r(&now, &local))};
}

std::string json_string(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string result = "\"";
  for (const unsigned char c : text) {
    if (c < 0x20 || c == '"' || c == '\\') {
      result += {'\\', 'u', '0', '0', kDigits[c / 16], kDigits[c % 16]};
    } else {
      result += static_cast<char>(c);
    }
  }
  return result + '"';
}

std::string slice(const char* category, std::string_view name, int64_t start_ns, int64_t duration_ns,
                  std::string_view details) {
  static std::atomic<int> threads = 0;
  thread_local const int kThread = ++threads;
  return concatenate(",\n", R"({"cat": ")", category, R"(", "name": )", json_string(name),
                     R"(, "ph": "X", "pid": 1, "tid": )", kThread, R"(, "ts": )", start_ns / 1000, R"(, "dur": )",
                     duration_ns / 1000, R"(, "args": {)", details, "}}");
}

}  // namespace

Profiler::Profiler(const std::optional<std::string>& prefix) : is_recording_(prefix.has_value()) {
  if (!prefix) return;
  start_ns_ = now_ns<std::chrono::system_clock>();
  origin_ns_ = now_ns<std::chrono::steady_clock>();
  path_ = *prefix + "_" + date_and_time() + ".json";
}

void Profiler::add_call(const std::vector<ProfileEvent>& steps) {
  if (steps.empty()) return;
  std::string text;
  int64_t start = INT64_MAX;
  int64_t end = 0;
  for (const ProfileEvent& step : steps) {
    start = std::min(start, step.start_ns);
    end = std::max(end, step.start_ns + step.duration_ns);
    const std::string details =
        concatenate(R"("op_name": )", json_string(step.op), R"(, "shapes": )", json_string(step.shapes),
                    R"(, "multiply_adds": )", step.multiply_adds, R"(, "bytes": )", step.bytes);
    text +=
        slice("Node", step.name.empty() ? step.op : step.name, step.start_ns - origin_ns_, step.duration_ns, details);
  }
  text += slice("Session", "model_run", start - origin_ns_, end - start, "");
  const std::scoped_lock lock(mutex_);
  if (is_recording_ && events_.size() < kMostBytes) events_ += text;
}

std::string Profiler::finish() {
  const std::scoped_lock lock(mutex_);
  if (!is_recording_.exchange(false)) return {};
  const std::string events = std::move(events_);
  std::FILE* file = std::fopen(path_.c_str(), "w");
  // The first event has a comma before it, like the others.
  const bool written = file != nullptr && std::fprintf(file, "[%s\n]\n", events.empty() ? "" : &events[1]) > 0;
  if (file == nullptr || std::fclose(file) != 0 || !written) {
    fail(ORT_FAIL, "cannot write the profile to '", path_, "'. Give a prefix within a folder that can be written.");
  }
  return path_;
}

}  // namespace ortolan::library
