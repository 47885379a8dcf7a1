#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "api/chrome_trace.h"
#include "ortolan/session.h"

namespace ortolan::library {

/// Records a session's calls, for a file in the format of https://ui.perfetto.dev that ONNX Runtime writes too.
class Profiler {
 public:
  /// Without a prefix for the file's name it records nothing.
  explicit Profiler(const std::optional<std::string>& prefix);

  bool is_recording() const { return is_recording_; }
  /// Since 1970.
  uint64_t start_ns() const { return start_ns_; }
  void add_call(const std::vector<ProfileEvent>& steps);
  /// Writes the file and stops recording. Gives its name, or nothing if it was not recording.
  std::string finish();

 private:
  std::atomic<bool> is_recording_;
  uint64_t start_ns_ = 0;
  std::string path_;
  std::mutex mutex_;
  std::optional<api::ChromeTrace> trace_;
};

}  // namespace ortolan::library
